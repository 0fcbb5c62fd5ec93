#include "graph/core/fsr_compilation.h"

namespace fusescope {
namespace {

template <class T>
concept HasFields = requires { T::forEachField([](const char*, auto) {}); };

template <class T>
void appendField(fsr::Bytes& bytes, const T& value) {
    if constexpr (HasFields<T>) {
        fsr::Bytes fields;
        T::forEachField([&](const char*, auto member) { appendField(fields, value.*member); });
        bytes.fields(fields);
    } else if constexpr (std::same_as<T, std::string>) {
        bytes.text(value);
    } else if constexpr (std::same_as<T, double>) {
        bytes.real(value);
    } else if constexpr (std::same_as<T, RecordedId>) {
        bytes.number(value.index());
    } else if constexpr (std::integral<T>) {
        bytes.number(value);
    } else if constexpr (std::ranges::range<T>) {
        bytes.number(static_cast<std::uint64_t>(std::ranges::distance(value)));
        std::ranges::for_each(value, [&](const auto& item) { appendField(bytes, item); });
    } else { // An optional is a list of one item or none.
        appendField(bytes, value ? std::vector{*value} : std::vector<typename T::value_type>());
    }
}

template <class T>
T readField(fsr::Fields& in, const Graph& graph) {
    if constexpr (HasFields<T>) {
        const std::string_view fields = in.take(in.number());
        const fsr::Cursor after = static_cast<const fsr::Cursor&>(in);
        T value;
        in.begin(fields);
        T::forEachField([&]<class Member>(const char*, Member T::* member) {
            if (!in.atEnd()) {
                value.*member = readField<Member>(in, graph);
            }
        });
        static_cast<fsr::Cursor&>(in) = after;
        return value;
    } else if constexpr (std::same_as<T, std::string>) {
        return in.text();
    } else if constexpr (std::same_as<T, double>) {
        const double seconds = in.real();
        return seconds >= 0 && seconds < 1e9 ? seconds : throw InvalidGraph("a compiler's time is no time");
    } else if constexpr (std::same_as<T, RecordedId>) {
        const std::uint64_t index = in.number();
        return index < graph.size() && graph.isOp(NodeId(index))
                   ? RecordedId(NodeId(index))
                   : throw InvalidGraph("what torch.compile did refers to an op that is not there");
    } else if constexpr (std::integral<T>) {
        return static_cast<T>(in.number());
    } else {
        auto items = in.list([&] { return readField<typename T::value_type>(in, graph); }, fsr::mostOps);
        if constexpr (std::same_as<T, decltype(items)>) {
            return items;
        } else {
            return items.empty() ? T() : T(items.front());
        }
    }
}

} // namespace

fsr::Bytes compilationFields(const Compilation& compilation) {
    fsr::Bytes bytes;
    appendField(bytes, compilation);
    return bytes;
}

Compilation readCompilation(fsr::Fields& in, const Graph& graph) {
    auto read = readField<Compilation>(in, graph);
    const auto hasItsParts = [&](const CompiledKernel& kernel) {
        return kernel.graph < read.graphs.size() &&
               (!kernel.function || *kernel.function < read.functions.size());
    };
    const auto hasItsKernels = [&](const KernelPair& pair) {
        return std::max(pair.first, pair.second) < read.kernels.size();
    };
    if (!std::ranges::all_of(read.kernels, hasItsParts) || !std::ranges::all_of(read.pairs, hasItsKernels)) {
        throw InvalidGraph("what torch.compile did refers to a graph or a kernel that is not there");
    }
    return read;
}

} // namespace fusescope
