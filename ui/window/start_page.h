// What the window shows before anything is open.
#pragma once

#include <QWidget>

class QVBoxLayout;

namespace fusescope {

class StartPage : public QWidget {
    Q_OBJECT
public:
    StartPage(const QStringList& recent, QWidget* parent = nullptr);

signals:
    void browseWanted();
    void recordWanted();
    void sourceChosen(const QString& source);

private:
    void addList(QVBoxLayout& column, const QString& title, const QStringList& sources);
};

} // namespace fusescope
