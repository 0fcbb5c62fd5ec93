// What the window shows before anything is open.
#pragma once

#include "launch/request.h"
#include <QWidget>

class QVBoxLayout;

namespace fusescope {

class StartPage : public QWidget {
    Q_OBJECT
public:
    explicit StartPage(const QList<Request>& recent, QWidget* parent = nullptr);

signals:
    void browseWanted();
    void recordWanted();
    void requestChosen(const fusescope::Request& request);

private:
    struct Entry {
        Request request;
        QString name;
        QString note;
    };

    void addList(QVBoxLayout& column, const QString& title, const QList<Entry>& entries);
};

} // namespace fusescope
