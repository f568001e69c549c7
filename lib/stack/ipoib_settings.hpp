// How the saved settings of an IPoIB interface compare with the live ones. These functions are
// pure.
#pragma once

#include "host/ipoib.hpp"

namespace rdmactl::stack {

// Whether anybody has set the interface up for traffic.
bool is_configured(const host::IpoibInterface& interface);
// Whether it has any setting that a newly made interface would lack.
bool has_settings(const host::IpoibInterface& interface);

bool is_link_local(const host::IpEntry& address);

// The present interface that takes the place of a saved one, or null.
const host::IpoibInterface* find_successor(const host::IpoibInterface& saved,
                                           const host::IpoibInterfaces& present);

// Whether the interface was made anew and has a new address. Its network settings were then changed
// on purpose, and the saved ones must not come back.
bool was_readdressed(const host::IpoibInterface& saved, const host::IpoibInterface& now);

// The saved settings, but for those that have been given another value since.
host::IpoibInterface with_live_settings(host::IpoibInterface saved,
                                        const host::IpoibInterface& now);

// The interfaces that are worth saving, each parent before its children.
host::IpoibInterfaces merged_ipoib(const host::IpoibInterfaces& earlier,
                                   const host::IpoibInterfaces& live);

}  // namespace rdmactl::stack
