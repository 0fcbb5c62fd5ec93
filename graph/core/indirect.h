// A value that is kept on the heap, because it is large or rare and its holder is neither.
#pragma once

#include <memory>

namespace fusescope {

/// It copies as a T does. Until it is given one it takes no more than a pointer, and reads as a default T.
template <class T>
class Indirect {
public:
    Indirect() = default;
    Indirect(T value) : value_(std::make_unique<T>(std::move(value))) {} // NOLINT(*-explicit-*): it is a T.
    Indirect(const Indirect& other) : value_(other.value_ ? std::make_unique<T>(*other.value_) : nullptr) {}
    Indirect(Indirect&&) noexcept = default;
    Indirect& operator=(const Indirect& other) {
        if (this != &other) {
            *this = Indirect(other);
        }
        return *this;
    }
    Indirect& operator=(Indirect&&) noexcept = default;
    ~Indirect() = default;

    [[nodiscard]] const T& get() const {
        static const T usual{};
        return value_ ? *value_ : usual;
    }
    /// Whether it was given one.
    explicit operator bool() const { return value_ != nullptr; }
    const T* operator->() const { return &get(); }
    T& edit() {
        if (!value_) {
            value_ = std::make_unique<T>();
        }
        return *value_;
    }

private:
    std::unique_ptr<T> value_;
};

} // namespace fusescope
