// Running a probe. It happens in rdmactl-probe, so callers never load libibverbs and a sick device
// cannot hang them.
#pragma once

#include "api/probe.hpp"

namespace rdmactl::probe {

inline constexpr const char* program_name = "rdmactl-probe";

enum class Identity {
    unprivileged,  // root becomes stand_in_account(), with no memlock limit; others stay as is
    caller,        // even root stays as it is, limits included
};

// Returns within the request's timeout and two seconds. A fault of a host or a fabric is a reply
// with findings; an error means that the request was bad or the probe could not run.
Result<api::ProbeReply> launch(api::ProbeRequest request,
                               Identity identity = Identity::unprivileged);

// The same for knocks on storage servers, which never run as root.
Result<api::Knocks> launch(const api::Knocks& request);

}  // namespace rdmactl::probe
