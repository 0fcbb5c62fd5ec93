#include "graph/lower/lowering.h"

#include "graph/lower/attention.h"
#include "graph/lower/boundary.h"
#include "graph/lower/copies.h"
#include "graph/lower/dead_code.h"
#include "graph/lower/epilogues.h"
#include "graph/lower/fold.h"
#include "graph/lower/generate.h"
#include "graph/lower/in_place.h"
#include "graph/lower/kernels.h"
#include "graph/lower/layout.h"
#include "graph/lower/products.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fmt/format.h>

namespace fusescope {

Program lower(Program program, const Lowering& lowering) {
    constexpr auto passes = std::to_array<std::pair<const char*, LoweringPass>>({
        {"boundary", fitBoundary},
        {"fold", foldConstants},
        {"layout", keepChannelsLast},
        {"kernels", chooseKernels},
        {"dead code", removeDeadCode},
        {"generate", generateKernels},
        {"back ends", chooseBackEnds},
        {"pack", packWeights},
        {"attention", prepareAttention},
        {"epilogues", absorbEpilogues},
        {"copies", removeCopies},
        {"in place", writeInPlace},
    });
    const bool dumps = !lowering.outputs.empty() && std::getenv("FUSESCOPE_DUMP_PASSES") != nullptr;
    for (const auto& [name, pass] : passes) {
        if (std::string effect = pass(program, lowering); !effect.empty()) {
            program.passes.push_back({name, std::move(effect)});
        }
        if (dumps) {
            static_cast<void>(
                std::fputs(fmt::format("# after {}\n{}", name, programText(program)).c_str(), stderr));
        }
    }
    return program;
}

} // namespace fusescope
