// Small dialogs that never block: each returns at once, and calls back if the user goes on.
#pragma once

#include <QStringList>

#include <functional>
#include <string>

class QWidget;

namespace fusescope {

using OnPath = std::function<void(const std::string& path)>;

void askForFile(QWidget* parent, const QString& title, const QString& filters, const OnPath& then);
/// `filter` ends in its suffix, as "SVG (*.svg)" does. The name that it offers follows from `source`.
void askWhereToSave(QWidget* parent, const QString& title, const QString& filter, const std::string& source,
                    const OnPath& then);

struct Answer {
    QString button;
    std::function<void()> then;
};
/// Offers these answers, and Cancel, which is the default.
void ask(QWidget* parent, const QString& question, const QString& details, const QList<Answer>& answers);

/// Before running a model that a file names.
void askToRun(QWidget* parent, const std::string& source, const std::function<void()>& then);

} // namespace fusescope
