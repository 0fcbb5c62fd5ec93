// The messages of graph/protocol as Python classes, and what a worker does with them without Python.
#pragma once

#include "graph/protocol/messages.h"

#include <pybind11/pybind11.h>

namespace fusescope {

/// Its constructor takes any of its fields by keyword.
template <class Message>
void defineMessage(pybind11::module_& module, const char* name) {
    pybind11::class_<Message> message(module, name);
    message.def(pybind11::init([](const pybind11::kwargs& fields) {
        const pybind11::object made = pybind11::cast(Message());
        for (const auto& [field, value] : fields) {
            pybind11::setattr(made, field, value);
        }
        return made.cast<Message>();
    }));
    Message::forEachField([&](const char* field, auto member) {
        if constexpr (std::is_same_v<decltype(member), std::string Message::*>) { // It may be a path.
            message.def_property(
                field,
                [member](const Message& self) {
                    return pybind11::bytes(self.*member).attr("decode")("utf-8", "surrogateescape");
                },
                [member](Message& self, std::string text) { self.*member = std::move(text); });
        } else {
            message.def_readwrite(field, member);
        }
    });
}

void defineProtocol(pybind11::module_& module);

} // namespace fusescope

namespace pybind11::detail {

/// In Python, a key is its text.
template <>
struct type_caster<fusescope::CandidateKey> {
    PYBIND11_TYPE_CASTER(fusescope::CandidateKey, const_name("str"));

    bool load(handle text, bool /*converts*/) {
        value = fusescope::parseKey(text.cast<std::string>());
        return true;
    }
    static handle cast(fusescope::CandidateKey key, return_value_policy /*policy*/, handle /*parent*/) {
        return str(fusescope::keyText(key)).release();
    }
};

/// And an op is its number.
template <>
struct type_caster<fusescope::RecordedId> {
    PYBIND11_TYPE_CASTER(fusescope::RecordedId, const_name("int"));

    bool load(handle number, bool /*converts*/) {
        value = fusescope::RecordedId(fusescope::NodeId(number.cast<std::size_t>()));
        return true;
    }
    static handle cast(fusescope::RecordedId op, return_value_policy /*policy*/, handle /*parent*/) {
        return int_(op.index()).release();
    }
};

} // namespace pybind11::detail
