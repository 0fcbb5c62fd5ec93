#include "ui/document/query.h"

#include "graph/core/error.h"

#include <QRegularExpression>

namespace fusescope {

TextFilter filterOf(const QString& query, bool isPattern) {
    const QRegularExpression pattern(isPattern ? query : QRegularExpression::escape(query),
                                     QRegularExpression::CaseInsensitiveOption);
    if (!pattern.isValid()) {
        throw UsageError(pattern.errorString().toStdString(), "");
    }
    return [pattern](const std::string& text) { return QString::fromStdString(text).contains(pattern); };
}

} // namespace fusescope
