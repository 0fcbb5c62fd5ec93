#include "recorder/capture/layer_stack.h"

#include <algorithm>
#include <ranges>

namespace fusescope {

ModuleId LayerStack::declare(const ModuleDeclaration& declaration) {
    modules_.push_back(declaration);
    hasChildren_.push_back(false);
    if (declaration.parent) {
        hasChildren_.at(declaration.parent.index()) = true;
    }
    return writer_.add(declaration.module);
}

void LayerStack::start() {
    passThread_ = std::this_thread::get_id();

    origin_ = std::chrono::steady_clock::now();
}

std::uint64_t LayerStack::now() const {
    return static_cast<std::uint64_t>(
        std::chrono::nanoseconds(std::chrono::steady_clock::now() - origin_).count());
}

void LayerStack::enter(ModuleId module, Via via, std::string_view method) {
    if (infers()) {
        inferDownTo(modules_.at(module.index()).parent);
    }
    push(module, via, method == "forward" ? "" : method);
}

void LayerStack::leave() {
    if (const Open* last = lastEntered()) {
        Stack& open = ownStack();
        popTo(open, static_cast<std::size_t>(last - open.data()));
    }
}

void LayerStack::leaveAll() {
    popTo(passStack_, 0);
    for (auto& [thread, open] : stacks_) {
        popTo(open, 0);
    }
}

void LayerStack::infer(ModuleId owner, Reading reading) {
    Stack& open = ownStack();
    if (!owner) {
        // An op without parameters ends a leaf such as Linear, and stays in the block around it.
        if (open.back().via == Via::Inferred && !hasChildren_[open.back().module.index()]) {
            popTo(open, open.size() - 1);
        }
        return;
    }
    inferDownTo(owner);
    if (open.back().via == Via::Inferred && reading.first != nullptr) {
        if (std::ranges::count(open.back().parametersRead, reading) > 0) {
            popTo(open, open.size() - 1);
            push(owner, Via::Inferred);
        }
        open.back().parametersRead.push_back(reading);
    }
}

/// Makes the inferred layers those on the way from the last entered module to `owner`.
void LayerStack::inferDownTo(ModuleId owner) {
    const Open* base = lastEntered();
    std::vector<ModuleId> wanted;
    for (; owner && owner != base->module; owner = modules_[owner.index()].parent) {
        wanted.push_back(owner);
    }
    if (!owner) {
        wanted.clear();
    }
    Stack& open = ownStack();
    std::size_t kept = static_cast<std::size_t>(base - open.data()) + 1;
    for (; kept < open.size() && !wanted.empty() && open[kept].module == wanted.back(); ++kept) {
        wanted.pop_back();
    }
    popTo(open, kept);
    for (const ModuleId module : wanted | std::views::reverse) {
        push(module, Via::Inferred);
    }
}

NodeId LayerStack::current() const {
    if (const Stack& own = stack(); !own.empty()) {
        return own.back().node;
    }
    const Open* last = lastEnteredIn(passStack_);
    return last != nullptr ? last->node : NodeId();
}

ModuleId LayerStack::entered() const {
    const Open* last = lastEntered();
    return last != nullptr ? last->module : ModuleId();
}

bool LayerStack::infers() const {
    const ModuleId module = entered();
    return module && modules_[module.index()].infersChildren;
}

bool LayerStack::insideCall() const {
    const auto hasCall = [](const Stack& open) {
        return std::ranges::find(open, Via::Call, &Open::via) != open.end();
    };
    return hasCall(stack()) || hasCall(passStack_);
}

bool LayerStack::threadTakesPart() const {
    return std::this_thread::get_id() == passThread_ || !stack().empty();
}

LayerStack::Stack& LayerStack::ownStack() {
    const std::thread::id thread = std::this_thread::get_id();
    return thread == passThread_ ? passStack_ : stacks_[thread];
}

const LayerStack::Stack& LayerStack::stack() const {
    if (std::this_thread::get_id() == passThread_) {
        return passStack_;
    }
    static const Stack none;
    const auto found = stacks_.find(std::this_thread::get_id());
    return found == stacks_.end() ? none : found->second;
}

const LayerStack::Open* LayerStack::lastEnteredIn(const Stack& layers) {
    for (const Open& open : layers | std::views::reverse) {
        if (open.via != Via::Inferred) {
            return &open;
        }
    }
    return nullptr;
}

/// The pass's thread may have gone on into another layer since it handed out the work.
NodeId LayerStack::holderOf(ModuleId module) const {
    for (ModuleId holder = modules_.at(module.index()).parent; holder;
         holder = modules_[holder.index()].parent) {
        const auto open = std::ranges::find(passStack_ | std::views::reverse, holder, &Open::module);
        if (open != passStack_.rend()) {
            return open->node;
        }
    }
    const bool isInModel = !passStack_.empty() && pathOf(passStack_.front().module).empty();
    return isInModel ? passStack_.front().node : NodeId();
}

void LayerStack::push(ModuleId module, Via via, std::string_view method) {
    const std::uint64_t time = now();
    const NodeId node = writer_.beginLayer(
        stack().empty() ? holderOf(module) : current(),
        {.module = module, .via = via, .training = modules_.at(module.index()).training, .time = {time}},
        method);
    ownStack().push_back({node, module, via, time, {}});
}

void LayerStack::popTo(Stack& open, std::size_t size) {
    for (; open.size() > size; open.pop_back()) {
        writer_.endLayer(open.back().node, now() - open.back().start);
    }
}

} // namespace fusescope
