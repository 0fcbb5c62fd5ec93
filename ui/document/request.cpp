#include "ui/document/request.h"

#include "graph/core/files.h"
#include "graph/core/text.h"
#include "ui/document/source.h"

#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QRegularExpression>
#include <QString>

#include <format>
#include <map>

namespace fusescope {
namespace {

constexpr const char* howToWrite =
    "Write a shape such as 1x3x224x224 or input_ids=2x16:int64, or name a .npy, .pt "
    "or .safetensors file.";

std::string dtypeNamed(const QString& written) {
    static const std::map<std::string, std::vector<std::string>> spellings{
        {"bfloat16", {"bf16"}},
        {"bool", {"boolean"}},
        {"complex128", {"cdouble"}},
        {"complex64", {"cfloat"}},
        {"float16", {"half", "fp16", "f16"}},
        {"float32", {"float", "fp32", "f32"}},
        {"float64", {"double", "fp64", "f64"}},
        {"int16", {"short"}},
        {"int32", {"int", "i32"}},
        {"int64", {"long", "i64"}},
        {"int8", {}},
        {"uint8", {"byte", "u8"}}};
    const std::string name = written.toLower().section('.', -1).toStdString();
    std::vector<std::string> known;
    for (const auto& [dtype, others] : spellings) {
        if (name == dtype || std::ranges::count(others, name) > 0) {
            return dtype;
        }
        known.push_back(dtype);
    }
    throw UsageError(std::format("There is no dtype called '{}'.", written.toStdString()),
                     std::format("Use one of: {}.", join(known, ", ")));
}

std::optional<Shape> shapeIn(QString text) {
    static const QRegularExpression brackets(R"(^(?:torch\.Size\s*)?[(\[]+\s*(.*?)[\s,]*[)\]]+$)");
    static const QRegularExpression separator(R"(\s*[xX×,*]\s*|\s+)");
    if (const auto match = brackets.match(text); match.hasMatch()) {
        text = match.captured(1);
        if (text.isEmpty()) {
            return Shape();
        }
    }
    Shape shape;
    double elements = 1;
    for (const QString& part : text.split(separator)) {
        bool isNumber = false;
        shape.push_back(part.toLongLong(&isNumber));
        elements *= static_cast<double>(shape.back());
        if (!isNumber || shape.back() < 0 || elements > 1e17) {
            return std::nullopt;
        }
    }
    return shape;
}

bool isFile(const QString& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path.toStdString(), ignored);
}

} // namespace

std::string storedRequest(Request request, bool withPython) {
    const auto absolute = [](const std::string& path) {
        return std::filesystem::absolute(path).lexically_normal().string();
    };
    const auto absoluteIn = [&](std::string& text, const std::string& path) {
        if (std::error_code ignored; !path.empty() && std::filesystem::exists(path, ignored)) {
            text.replace(text.rfind(path), path.size(), absolute(path));
        }
    };
    if (const Source source = identify(request.source); source.isOnDisk()) {
        request.source = (source.kind == Source::Kind::HuggingFace ? "hf:" : "") + absolute(source.location) +
                         (source.name.empty() ? "" : ":" + source.name);
    }
    absoluteIn(request.weights, std::string(request.weights));
    QJsonArray inputs;
    for (std::string& input : request.inputs) {
        absoluteIn(input, parseInput(input).file);
        inputs.append(QString::fromStdString(input));
    }
    const auto qt = QString::fromStdString;
    const QJsonObject stored{{"source", qt(request.source)},
                             {"inputs", inputs},
                             {"dims", qt(join(request.dims, "\n"))},
                             {"weights", qt(request.weights)},
                             {"device", qt(request.device)},
                             {"seed", static_cast<qint64>(request.seed)},
                             {"timeout", request.timeout},
                             {"training", request.training ? QJsonValue(*request.training) : QJsonValue()},
                             {"python", qt(withPython ? request.python : "")},
                             {"pretrained", request.pretrained},
                             {"fast_path", request.fastPath},
                             {"stats", request.statistics},
                             {"repeat", static_cast<qint64>(request.repeat)},
                             {"folder", qt(request.folder.empty() ? absolute(".") : request.folder)}};
    return QJsonDocument(stored).toJson(QJsonDocument::Compact).toStdString();
}

std::optional<Request> restoredRequest(const std::string& text) {
    const QJsonObject stored = QJsonDocument::fromJson(QByteArray::fromStdString(text)).object();
    const auto textOf = [&](const char* key) { return stored[key].toString().toStdString(); };
    Request request{.source = textOf("source"),
                    .dims = split(textOf("dims"), '\n'),
                    .weights = textOf("weights"),
                    .device = textOf("device"),
                    .seed = static_cast<std::uint64_t>(stored["seed"].toInteger()),
                    .timeout = stored["timeout"].toDouble(),
                    .training = stored["training"].isBool() ? std::optional(stored["training"].toBool())
                                                            : std::nullopt,
                    .python = textOf("python"),
                    .pretrained = stored["pretrained"].toBool(),
                    .fastPath = stored["fast_path"].toBool(true),
                    .statistics = stored["stats"].toBool(),
                    .repeat = static_cast<std::uint32_t>(stored["repeat"].toInt()),
                    .folder = textOf("folder")};
    for (const auto& input : stored["inputs"].toArray()) {
        request.inputs.push_back(input.toString().toStdString());
    }
    return request.source.empty() ? std::nullopt : std::optional(request);
}

InputSpec parseInput(const std::string& text) {
    static const QRegularExpression parts(
        R"(^\s*(?:([\p{L}_][\p{L}\d_]*)\s*=)?\s*(.*?)\s*(?::\s*([A-Za-z][\w.]*))?\s*$)",
        QRegularExpression::DotMatchesEverythingOption);
    const QString whole = QString::fromStdString(text);
    const auto match = parts.match(whole);
    const QString body = match.captured(2);
    InputSpec spec{match.captured(1).toStdString()};
    if (auto shape = shapeIn(body)) {
        spec.shape = std::move(*shape);
    } else if (isFile(whole)) {
        return {.file = text};
    } else if (static const QRegularExpression path(R"(/|\.[A-Za-z]\w*$)");
               isFile(body) || body.contains(path)) {
        spec.file = body.toStdString();
        readFile(spec.file, 1);
    } else {
        throw UsageError(std::format("Cannot read the input '{}'.", text), howToWrite);
    }
    if (match.hasCaptured(3)) {
        spec.dtype = dtypeNamed(match.captured(3));
    }
    return spec;
}

} // namespace fusescope
