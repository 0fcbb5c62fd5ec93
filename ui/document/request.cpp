#include "ui/document/request.h"

#include "graph/core/files.h"
#include "graph/core/text.h"
#include "ui/document/source.h"

#include <QRegularExpression>
#include <QString>

#include <fmt/format.h>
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
    throw UsageError(fmt::format("There is no dtype called '{}'.", written.toStdString()),
                     fmt::format("Use one of: {}.", join(known, ", ")));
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

Request portable(Request request, bool withPython) {
    const auto absolute = [](const std::string& path) {
        return std::filesystem::absolute(path).lexically_normal().string();
    };
    const auto absoluteIn = [&](std::string& text, const std::string& path) {
        if (std::error_code ignored; !path.empty() && std::filesystem::exists(path, ignored)) {
            text.replace(text.rfind(path), path.size(), absolute(path));
        }
    };
    if (const Source source = identify(request.source); isOnDisk(source)) {
        request.source = (source.kind == Source::Kind::HuggingFace ? "hf:" : "") + absolute(source.location) +
                         (source.name.empty() ? "" : ":" + source.name);
    }
    absoluteIn(request.weights, std::string(request.weights));

    for (std::string& input : request.inputs) {
        absoluteIn(input, parseInput(input).file);
    }
    request.python = withPython ? request.python : "";
    request.folder = request.folder.empty() ? absolute(".") : request.folder;
    return request;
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
        throw UsageError(fmt::format("Cannot read the input '{}'.", text), howToWrite);
    }
    if (match.hasCaptured(3)) {
        spec.dtype = dtypeNamed(match.captured(3));
    }
    return spec;
}

} // namespace fusescope
