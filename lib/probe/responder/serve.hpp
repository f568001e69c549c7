// Serving one connection, for either handshake.
#pragma once

#include "probe/responder/admission.hpp"

namespace rdmactl::probe {

// Meant to be all that a process does: its end then frees whatever the session held.
Result<> serve_session(int socket, SessionTable& table, size_t slot);

// Tells a caller why it gets no session. A stock client would take that for an address, so it is
// told nothing. Never waits.
void refuse(int socket, const Error& reason);

}  // namespace rdmactl::probe
