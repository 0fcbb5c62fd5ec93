// A pass, or a part of one, as a flat list of calls. The same Program is verified, timed and delivered.
#pragma once

#include "graph/core/call.h"
#include "graph/fusion/plan/proof.h"

#include <map>
#include <set>
#include <string>
#include <vector>

namespace fusescope {

struct RegisterInfo {
    std::optional<TensorType> type;
    NodeId node;         ///< The tensor of the program's graph whose value it holds, if there is one.
    RecordedId recorded; ///< And that of the recording.
    std::string name;    ///< Of a tensor of the model, or an input.
    bool requiresGrad = false;
    std::shared_ptr<const Numbers> literal; ///< Its entries, if a rewrite made them up.
    std::shared_ptr<const Numbers> seen;    ///< Its entries, if the recording holds them for rules to read.
    bool isMadeAnew = false;                ///< The model made it from Python numbers, in each pass.
};

struct Program {
    std::vector<RegisterInfo> registers;
    std::vector<Register> inputs;  ///< Of a whole pass, whether or not it reads them.
    std::vector<Register> sources; ///< Those that it reads, and that neither a call nor a literal fills.
    std::set<Register> dirty;      ///< The sources that it changes.
    std::vector<Call> setup;       ///< Run once. What its folded calls give is constant from then on.
    std::vector<Call> calls;
    std::vector<Register> outputs;  ///< No id in the place of one that is not wanted.
    std::vector<PassReport> passes; ///< What lowering has done to it.
    /// By op of its graph, how lowering has it run, in a word or two for each pass.
    std::map<NodeId, std::vector<std::string>> notes;

    [[nodiscard]] const RegisterInfo& operator[](Register id) const { return registers[id.index()]; }
    void note(const Call& call, std::string text);
    Register addRegister(RegisterInfo info = {}) {
        registers.push_back(std::move(info));
        return Register(registers.size() - 1);
    }
};

/// The registers that hold the same in every run: weights, what is folded from them, and views of those.
std::set<Register> fixedRegisters(const Program& program, bool withSources = true);

/// By register, the places of the calls that read it, in order. An output has the place after the last call.
std::vector<std::vector<std::size_t>> readersIn(const Program& program);

/// Whether it is float32 on the CPU, with entries, as a back end's kernel needs.
bool isPlainFloat(const std::optional<TensorType>& type);
Shape channelsLastStrides(const Shape& shape);
bool isChannelsLast(const TensorType& type);

/// A line for each call, such as "%3 = add(%1, 2)".
std::string programText(const Program& program);
std::string callsText(const std::vector<Call>& calls);

} // namespace fusescope
