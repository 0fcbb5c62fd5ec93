// The attributes of a TorchScript module, which its methods may assign or append to.
#pragma once

#include <ATen/core/ivalue.h>

#include <string>
#include <vector>

namespace fusescope {

class ScriptState {
public:
    /// Remembers those of `module` itself, with the lists, dicts and objects in them, but not its children's.
    explicit ScriptState(c10::intrusive_ptr<c10::ivalue::Object> module);

    /// Puts them back, and returns the names of those that had changed.
    std::vector<std::string> restore();

private:
    struct Container {
        c10::IValue value;
        std::vector<c10::IValue> items;
        std::size_t slot = 0; ///< Of the attribute that it was found in.
    };

    c10::intrusive_ptr<c10::ivalue::Object> module_;
    std::vector<c10::IValue> slots_;
    std::vector<Container> containers_;
};

} // namespace fusescope
