// Guesses, from its syntax tree alone, which models a Python file holds. It runs nothing.
#pragma once

#include <QList>
#include <QString>

namespace fusescope {

struct ScannedModel {
    QString name;
    QString input; ///< A shape that suits its first layer. Empty if it brings its own, or nothing is known.
};

/// The likeliest first. None if Python cannot parse the file's bytes.
QList<ScannedModel> scanScript(const QByteArray& source);

} // namespace fusescope
