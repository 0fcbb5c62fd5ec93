// The plain equivalent of each of oneDNN's fused kernels. They reject float64, and torch.export cannot
// save the one with a residual.
#include "graph/fusion/plan/listing.h"

#include <algorithm>

namespace fusescope {
namespace {

bool isFusedKernel(const Instruction& call) {
    return call.schema.name.starts_with("mkldnn::") && call.schema.name.ends_with("_pointwise") &&
           !call.recorded;
}

class Expansion {
public:
    Expansion(Listing& listing, const Instruction& fused) : listing_(listing), fused_(fused) {}

    void emit(bool inOneDnn) {
        const bool isBinary = fused_.schema.overload == "binary";
        product(inOneDnn);
        if (isBinary) {
            call("aten::add_", "Tensor", {{"self", last()}, {"other", at("other")}});
        }
        activation(isBinary ? "relu" : *at("attr").as<std::string>());
        listing_.instructions.back().results = fused_.results;
    }

private:
    [[nodiscard]] Value at(std::string_view name) const {
        const std::vector<std::string>& names = fused_.schema.arguments;
        return fused_.arguments.at(static_cast<std::size_t>(std::ranges::find(names, name) - names.begin()));
    }
    [[nodiscard]] Value last() const { return {listing_.instructions.back().results.front().second}; }

    void call(std::string name, std::string overload, Arguments arguments) {
        Instruction step{.schema = {std::move(name), std::move(overload)},
                         .results = {{0, NodeId(listing_.registerCount++)}},
                         .node = fused_.node};
        for (auto& [key, value] : arguments) {
            step.schema.arguments.push_back(std::move(key));
            step.arguments.push_back(std::move(value));
        }
        listing_.instructions.push_back(std::move(step));
    }

    void product(bool inOneDnn) {
        const bool isLinear = fused_.schema.name == "mkldnn::_linear_pointwise";
        Arguments arguments{{inOneDnn ? "X" : "input", at("X")},
                            {inOneDnn ? "W" : "weight", at("W")},
                            {inOneDnn ? "B" : "bias", at("B")}};
        for (const char* name : {"stride", "padding", "dilation", "groups"}) {
            if (!isLinear) {
                arguments.emplace_back(name, at(name));
            }
        }
        if (inOneDnn) {
            arguments.insert(
                arguments.end(),
                {{"attr", {std::string("none")}}, {"scalars", {Value::List()}}, {"algorithm", {}}});
            call(fused_.schema.name, "", std::move(arguments));
        } else {
            call(isLinear ? "aten::linear"
                          : "aten::conv" + std::to_string(at("stride").integers().size()) + "d",
                 "", std::move(arguments));
        }
    }

    void activation(const std::string& name) {
        Arguments arguments{{"self", last()}};
        if (name == "hardtanh" || name == "leaky_relu") {
            const Value::List scalars = *at("scalars").as<Value::List>();
            arguments.emplace_back(name == "hardtanh" ? "min_val" : "negative_slope", scalars.front());
            if (name == "hardtanh") {
                arguments.emplace_back("max_val", scalars.back());
            }
        } else if (name == "gelu") {
            arguments.emplace_back("approximate", at("algorithm"));
        }
        call("aten::" + (name == "swish" ? "silu" : name) + "_", "", std::move(arguments));
    }

    Listing& listing_;
    const Instruction& fused_;
};

} // namespace

bool usesOneDnn(const Listing& listing) {
    return std::ranges::any_of(listing.instructions, isFusedKernel);
}

Listing lowered(Listing listing, Backend backend) {
    std::vector<Instruction> given;
    given.swap(listing.instructions);
    for (Instruction& call : given) {
        const bool stays =
            backend == Backend::Fused || (backend == Backend::Savable && call.schema.overload != "binary");
        if (stays || !isFusedKernel(call)) {
            listing.instructions.push_back(std::move(call));
        } else {
            Expansion(listing, call).emit(backend == Backend::Control);
        }
    }
    return listing;
}

} // namespace fusescope
