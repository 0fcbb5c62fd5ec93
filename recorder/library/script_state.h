// The attributes of a TorchScript module, which its methods may assign or append to.
#pragma once

#include <ATen/core/ivalue.h>

#include <string>
#include <vector>

namespace fusescope {

class ScriptState {
public:
    /// Remembers those of `module` itself, and not of its children.
    explicit ScriptState(c10::intrusive_ptr<c10::ivalue::Object> module);

    /// Puts them back, and returns the names of those that had changed.
    std::vector<std::string> restore();

private:
    c10::intrusive_ptr<c10::ivalue::Object> module_;
    std::vector<c10::IValue> slots_;
    std::vector<std::vector<c10::IValue>> items_; ///< By slot, what its list or dict held.
};

} // namespace fusescope
