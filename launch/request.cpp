#include "launch/request.h"

#include "graph/core/files.h"
#include "graph/core/text.h"
#include "launch/source.h"

#include <charconv>
#include <fmt/format.h>
#include <map>
#include <regex>

namespace fusescope {
namespace {

constexpr const char* howToWrite =
    "Write a shape such as 1x3x224x224 or input_ids=2x16:int64, or name a .npy, .npz, .pt "
    "or .safetensors file.";

std::string dtypeNamed(const std::string& written) {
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
    const std::string name = lowered(written.substr(written.rfind('.') + 1));
    std::vector<std::string> known;
    for (const auto& [dtype, others] : spellings) {
        if (name == dtype || std::ranges::count(others, name) > 0) {
            return dtype;
        }
        known.push_back(dtype);
    }
    throw UsageError(fmt::format("There is no dtype called '{}'.", written),
                     fmt::format("Use one of: {}.", join(known, ", ")));
}

std::optional<Shape> shapeIn(std::string text) {
    static const std::regex brackets(R"((?:torch\.Size\s*)?[(\[]+\s*(.*?)[\s,]*[)\]]+)");
    static const std::regex separator(R"(\s*(?:[xX,*]|×)\s*|\s+)");
    if (std::smatch match; std::regex_match(text, match, brackets)) {
        text = match.str(1);
        if (text.empty()) {
            return Shape();
        }
    }
    Shape shape;
    double elements = 1;
    for (const std::string& part : split(std::regex_replace(text, separator, ",") + ",1", ',')) {
        const auto [end, problem] =
            std::from_chars(part.data(), std::to_address(part.end()), shape.emplace_back());
        elements *= static_cast<double>(shape.back());
        if (problem != std::errc() || end != std::to_address(part.end()) || shape.back() < 0 ||
            elements > 1e17) {
            return std::nullopt;
        }
    }
    shape.pop_back(); // The 1, which made a separator at the end a fault.
    return shape;
}

bool isFile(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored);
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

void checkSettings(const Request& request) {
    for (const auto& [option, settings] : {std::pair{"--init", &request.init},
                                           {"--kwarg", &request.kwargs},
                                           {"--compile-option", &request.compileOptions}}) {
        for (const std::string& text : *settings) {
            if (const std::size_t sign = text.find('=');
                sign == std::string::npos || !isDottedName(trimmed(text.substr(0, sign)))) {
                throw UsageError(fmt::format("Cannot read {} '{}'.", option, text),
                                 "Write NAME=VALUE, as in depth=2.");
            }
        }
    }
    static const std::regex device(R"([a-z_]{1,40}(:\d{1,4})?)");
    if (!std::regex_match(request.device, device)) {
        throw UsageError(fmt::format("'{}' is not a device.", request.device),
                         "Give --device one as torch names it: cpu, meta, cuda, cuda:1, mps or xpu.");
    }
}

InputSpec parseInput(const std::string& text) {
    constexpr std::size_t longest =
        4096; // No path is longer, and std::regex recurses once for each character.
    if (text.size() > longest) {
        throw UsageError("An input's text is too long.", howToWrite);
    }
    InputSpec spec;
    std::string body(trimmed(text));
    if (const std::size_t sign = body.find('=');
        sign != std::string::npos && body.find('.') > sign && isDottedName(trimmed(body.substr(0, sign)))) {
        spec.name = trimmed(body.substr(0, sign));
        body = std::string(trimmed(body.substr(sign + 1)));
    }
    std::string dtype;
    if (const std::size_t colon = body.rfind(':');
        colon != std::string::npos && isDottedName(trimmed(body.substr(colon + 1)))) {
        dtype = trimmed(body.substr(colon + 1));
        body = std::string(trimmed(body.substr(0, colon)));
    }
    if (auto shape = shapeIn(body)) {
        spec.shape = std::move(*shape);
    } else if (isFile(text)) {
        return {.file = text};
    } else if (static const std::regex path(R"(/|\.[A-Za-z]\w*$)");
               isFile(body) || std::regex_search(body, path)) {
        spec.file = body;
        readFile(spec.file, 1);
    } else {
        throw UsageError(fmt::format("Cannot read the input '{}'.", text), howToWrite);
    }
    if (!dtype.empty()) {
        spec.dtype = dtypeNamed(dtype);
    }
    return spec;
}

} // namespace fusescope
