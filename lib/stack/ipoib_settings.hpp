// How the saved settings of an IPoIB interface compare with the live ones. These functions are
// pure.
#pragma once

#include <algorithm>
#include <functional>

#include "host/ipoib.hpp"

namespace rdmactl::stack {

// Appends those of `more` whose key is not there yet.
template <class T, class KeyOf = std::identity>
void add_new(std::vector<T>& to, const std::vector<T>& more, KeyOf key_of = {}) {
    for (const auto& one : more)
        if (std::ranges::find(to, std::invoke(key_of, one), key_of) == to.end()) to.push_back(one);
}

// Whether anybody has set the interface up for traffic.
bool is_configured(const host::IpoibInterface& interface);
// Whether a new interface might differ from it in anything.
bool has_settings(const host::IpoibInterface& interface);

// An address that has no bearing on which network the interface is in.
bool is_link_local(const host::IpEntry& address);

// The present interface that takes the place of a saved one, or null.
const host::IpoibInterface* find_successor(const host::IpoibInterface& saved,
                                           const host::IpoibInterfaces& present);

// A new interface with a new address means that the network's settings were changed on purpose.
bool was_readdressed(const host::IpoibInterface& saved, const host::IpoibInterface& now);

// The saved settings, but for those that have been given another value since.
host::IpoibInterface with_live_settings(host::IpoibInterface saved,
                                        const host::IpoibInterface& now);

// The interfaces that are worth saving, each parent before its children.
host::IpoibInterfaces merged_ipoib(const host::IpoibInterfaces& earlier,
                                   const host::IpoibInterfaces& live);

}  // namespace rdmactl::stack
