#include "recorder/python/native/chain_bindings.h"

#include "recorder/python/native/values.h"
#include "recorder/replay/chain.h"

#include <pybind11/complex.h>
#include <pybind11/stl.h>

namespace fusescope {
namespace {

namespace py = pybind11;

/// A tuple is a tensor, as its register and whether it is written, or a symbol, as its name alone.
Argument argumentFrom(const py::handle& value) {
    if (py::isinstance<py::list>(value)) {
        Argument::List items;
        for (const py::handle item : value) {
            items.push_back(argumentFrom(item));
        }
        return {std::move(items)};
    }
    if (py::isinstance<py::tuple>(value)) {
        const auto parts = value.cast<py::tuple>();
        return parts.size() == 1 ? Argument{Symbol{parts[0].cast<std::string>()}}
                                 : Argument{.data = Register(parts[0].cast<std::size_t>()),
                                            .written = parts[1].cast<bool>()};
    }
    return std::visit(
        [](auto plain) { return Argument{std::move(plain)}; },
        value.cast<
            std::variant<std::monostate, bool, std::int64_t, double, std::complex<double>, std::string>>());
}

/// The operator's name and overload, its arguments, by slot the registers of its results, and whether it
/// packs.
using CallData = std::tuple<std::string, std::string, py::dict, std::map<std::uint32_t, std::size_t>, bool>;

Call callFrom(const CallData& data) {
    const auto& [name, overload, arguments, results, packs] = data;
    Schema schema{name, overload};
    Call call{.packs = packs};
    for (const auto& [key, value] : arguments) {
        schema.arguments.push_back(key.cast<std::string>());
        call.arguments.push_back(argumentFrom(value));
    }
    for (const auto& [slot, result] : results) {
        call.results.push_back({slot, Register(result)});
    }
    call.schema = std::make_shared<const Schema>(std::move(schema));
    return call;
}

py::list runChain(const Chain& chain, const py::tuple& given) {
    std::vector<at::Tensor> tensors = tensorsOf(given);
    try {
        const py::gil_scoped_release released;
        tensors = chain.run(std::move(tensors));
    } catch (const c10::IndexError& error) {
        throw py::index_error(error.what_without_backtrace());
    } catch (const c10::ValueError& error) {
        throw py::value_error(error.what_without_backtrace());
    } catch (const c10::Error& error) {
        throw std::runtime_error(error.what_without_backtrace());
    }
    return listOf(tensors);
}

} // namespace

void defineChain(py::module_& module) {
    py::class_<Chain>(module, "Chain")
        .def(py::init([](const std::vector<CallData>& data, std::size_t registerCount,
                         const std::vector<std::size_t>& outputs) {
            std::vector<Call> calls;
            std::ranges::transform(data, std::back_inserter(calls), callFrom);
            return std::make_unique<Chain>(std::move(calls), registerCount,
                                           std::vector<Register>(outputs.begin(), outputs.end()));
        }))
        .def("run", runChain);
}

} // namespace fusescope
