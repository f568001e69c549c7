// What may be done to an event, so that it stays within its bounds.
#pragma once

#include "health/notes.hpp"

namespace rdmactl::monitor {

using health::StoredEvent;
using PortUsers = std::vector<api::PortUser>;

// When there are too many, one process stands for each user, job and container. True if the event
// has changed.
bool add_users(StoredEvent& event, const PortUsers& users);

// Makes `later` stand for both.
void absorb(StoredEvent& later, const StoredEvent& earlier);

// As JSON of at most `size` bytes. It loses users first, and then the end of its text.
std::string fitted_json(StoredEvent event, size_t size);

}  // namespace rdmactl::monitor
