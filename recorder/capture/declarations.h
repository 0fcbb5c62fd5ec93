// The tensors that the model holds, with their names.
#pragma once

#include "graph/core/nodes.h"

#include <ATen/core/Tensor.h>

#include <deque>
#include <unordered_map>

namespace fusescope {

using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

struct Declared {
    std::string name;
    Origin origin = Origin::Parameter;
    ModuleId owner;
    std::int64_t entries = 0;
    bool requiresGrad = false; ///< When it was declared.
    /// Null for a parameter that is only ever there as a stand-in.
    WeakTensor tensor{c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>()};
    // Of the first of its parts.
    const c10::TensorImpl* inner = nullptr;
    const c10::StorageImpl* storage = nullptr;
    bool isRead = false; ///< Or a stand-in of it is.
};

/// What it hands out never moves.
class Declarations {
public:
    Declared& add(Declared declared) { return all_.emplace_back(std::move(declared)); }
    /// For a tensor that two modules share.
    void addName(std::string name, Declared& declared) { names_.try_emplace(std::move(name), &declared); }

    [[nodiscard]] const std::deque<Declared>& all() const { return all_; }
    /// A parameter that was not declared is added.
    Declared& parameterNamed(const std::string& name);
    /// The first parts of those that were declared on this storage.
    std::vector<const c10::TensorImpl*> onStorage(const c10::StorageImpl* storage);
    /// The entries of the parameters that no op has read.
    [[nodiscard]] std::int64_t unreadParameters() const;

private:
    /// Few passes need the two tables, so they are filled when one does.
    void catchUp();

    std::deque<Declared> all_;
    std::unordered_map<std::string, Declared*> names_;
    std::unordered_multimap<const c10::StorageImpl*, const c10::TensorImpl*> byStorage_;
};

} // namespace fusescope
