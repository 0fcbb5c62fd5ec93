#include "ui/document/script_scan.h"

#include <QRegularExpression>

namespace fusescope {
namespace {

QString likelyInput(const QString& body) {
    static const QRegularExpression layer(
        R"(\b(Conv([123])d|Linear|Embedding|LSTM|GRU)\(\s*(?:\w+\s*=\s*)?(\d*))");
    const QRegularExpressionMatch first = layer.match(body);
    const QString size = first.captured(3);
    if (first.captured(1) == "Embedding") {
        return "1x16:int64";
    }
    if (size.isEmpty()) {
        return {};
    }
    if (const int axes = first.captured(2).toInt(); axes > 0) {
        return "1x" + size + QString(axes != 2 ? "x32" : size == "1" ? "x28" : "x224").repeated(axes);
    }
    return (first.captured(1) == "Linear" ? "1x" : "1x16x") + size;
}

} // namespace

QList<ScannedModel> scanScript(const QString& text) {
    static const QRegularExpression beforeStatement(R"(\n(?=[A-Za-z_]))");
    static const QRegularExpression head(
        R"(^(?:class\s+(\w+)\s*\(([^)]*)\)|def\s+(\w+)\s*\(\s*\)|(\w+)\s*=\s*([\w.]+)\())");
    static const QRegularExpression withInputs(R"(return\b.*,.*torch\.)");
    QStringList known{"Module",       "Sequential",      "PreTrainedModel",
                      "create_model", "from_pretrained", "models\\.\\w+"};
    QList<ScannedModel> classes;
    QList<ScannedModel> others;
    for (const QString& statement : text.split(beforeStatement)) {
        const QRegularExpressionMatch match = head.match(statement);
        const QRegularExpression isModel("(?:" + known.join('|') + ")\\b");
        ScannedModel model{match.captured(1) + match.captured(3) + match.captured(4), likelyInput(statement)};
        for (const ScannedModel& used : std::as_const(classes)) {
            model.input =
                model.input.isEmpty() && statement.contains(used.name + "(") ? used.input : model.input;
        }
        if (match.captured(2).contains(isModel)) {
            known << model.name;
            classes.prepend(model); // A later class is made of the earlier ones.
        } else if (match.captured(5).contains(isModel) ||
                   (match.hasCaptured(3) && statement.contains("return") && statement.contains(isModel))) {
            others.append({model.name, statement.contains(withInputs) ? QString() : model.input});
        }
    }
    others += classes;
    others.removeIf([](const ScannedModel& model) { return model.name.startsWith('_'); });
    return others;
}

} // namespace fusescope
