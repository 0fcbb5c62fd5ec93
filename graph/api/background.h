// Freeing a million nodes takes long enough to be felt, so whoever lets go last leaves it to another thread.
#pragma once

#include <memory>
#include <thread>
#include <utility>

namespace fusescope {

template <class T>
void deleteInBackground(const T* object) {
    std::thread([object] { delete object; }).detach();
}

template <class T>
std::shared_ptr<const T> freedInBackground(T value) {
    return {new T(std::move(value)), deleteInBackground<T>};
}

} // namespace fusescope
