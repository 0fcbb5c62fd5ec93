#include "recorder/python/native/compile_bindings.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/twin_pass.h"
#include "graph/core/fsr_compilation.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/fsr_writer.h"
#include "recorder/python/native/protocol_bindings.h"

#include <ATen/record_function.h>
#include <pybind11/stl.h>

namespace fusescope {
namespace {

namespace py = pybind11;

/// The ops of a recording.
class OpList {
public:
    explicit OpList(const std::string& bytes) : graph_(readRecording(bytes, "the recording")) {}

    /// The forward ones whose ids are in this range.
    [[nodiscard]] std::vector<RecordedId> between(std::size_t begin, std::size_t end) const {
        std::vector<RecordedId> ops;
        for (const NodeId op : graph_.ops() | std::views::take(graph_.positionOf(NodeId(end))) |
                                   std::views::drop(graph_.positionOf(NodeId(begin)))) {
            if (graph_.op(op).phase == Phase::Forward) {
                ops.emplace_back(op);
            }
        }
        return ops;
    }

    [[nodiscard]] std::vector<std::pair<RecordedId, RecordedId>>
    pairedWith(const std::vector<RecordedId>& ops, const OpList& twin) const {
        std::vector<std::pair<RecordedId, RecordedId>> pairs;
        for (const auto& [ours, theirs] :
             pairWithTwin(graph_, std::vector<NodeId>(ops.begin(), ops.end()), twin.graph_)) {
            pairs.emplace_back(ours, theirs);
        }
        return pairs;
    }

    [[nodiscard]] const Graph& graph() const { return graph_; }

private:
    Graph graph_;
};

/// The names of the outermost ops that this thread begins, from start() to stop().
class OpLog {
public:
    static std::vector<std::string>& names() {
        thread_local std::vector<std::string> all;
        return all;
    }

    void start() {
        const auto before = [](const at::RecordFunction& event) -> std::unique_ptr<at::ObserverContext> {
            if (!event.operator_name()) {
                return nullptr;
            }
            if (depth()++ == 0) {
                names().emplace_back(event.name());
            }
            return std::make_unique<Begun>();
        };
        const auto after = [](const at::RecordFunction& /*event*/, at::ObserverContext* context) {
            depth() -= context != nullptr ? 1 : 0;
        };
        handle_ = at::addThreadLocalCallback(
            at::RecordFunctionCallback(before, after).scopes({at::RecordScope::FUNCTION}));
    }

    void stop() const {
        at::removeCallback(handle_);
        names().clear();
    }

private:
    struct Begun : at::ObserverContext {};

    static int& depth() {
        thread_local int open = 0;
        return open;
    }

    at::CallbackHandle handle_ = 0;
};

/// Dynamo keeps what it compiled for a function, and its verdicts on it, in the code object's `co_extra`.
/// This takes that away until restore(), by when what was compiled meanwhile must have been reset.
class HiddenCaches {
public:
    explicit HiddenCaches(const std::vector<py::object>& codes) {
        for (const py::object& code : codes) {
            if (PyCode_Check(code.ptr())) {
                hidden_.emplace_back(code, std::exchange(extraOf(code), nullptr));
            }
        }
    }

    void restore() {
        for (; !hidden_.empty(); hidden_.pop_back()) {
            PyMem_Free(std::exchange(extraOf(hidden_.back().first), hidden_.back().second));
        }
    }

private:
    static void*& extraOf(const py::object& code) {
        return reinterpret_cast<PyCodeObject*>(code.ptr())->co_extra;
    }

    std::vector<std::pair<py::object, void*>> hidden_;
};

} // namespace

void defineCompilation(py::module_& module) {
    defineMessage<CompiledGraph>(module, "CompiledGraph");
    defineMessage<GraphBreak>(module, "GraphBreak");
    defineMessage<CompiledFunction>(module, "CompiledFunction");
    defineMessage<CompiledKernel>(module, "CompiledKernel");
    defineMessage<KernelPair>(module, "KernelPair");
    defineMessage<CompilerEvent>(module, "CompilerEvent");
    defineMessage<Compilation>(module, "Compilation");
    module.def("compilation_chunk", [](const Compilation& compilation) {
        return py::bytes(FsrWriter::compilationChunk(compilationFields(compilation)));
    });
    py::class_<OpList>(module, "OpList")
        .def(py::init<const std::string&>())
        .def("between", &OpList::between)
        .def("paired_with", &OpList::pairedWith)
        .def("name", [](const OpList& self, RecordedId op) { return self.graph().name(op); })
        .def("line",
             [](const OpList& self, RecordedId op) {
                 return self.graph().site(op) != nullptr ? self.graph().site(op)->line : 0;
             })
        .def("leaks",
             [](const OpList& self, RecordedId op) { return self.graph().op(op).leak != Leak::None; })
        .def("is_view", [](const OpList& self, RecordedId op) { return isView(self.graph(), op); });
    py::class_<OpLog>(module, "OpLog")
        .def(py::init<>())
        .def("start", &OpLog::start)
        .def("stop", &OpLog::stop)
        .def("take", [](const OpLog&) { return std::exchange(OpLog::names(), {}); });
    py::class_<HiddenCaches>(module, "HiddenCaches")
        .def(py::init<const std::vector<py::object>&>())
        .def("restore", &HiddenCaches::restore);
}

} // namespace fusescope
