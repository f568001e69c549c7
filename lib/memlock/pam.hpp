// This host's pam_limits: which release it is, which services call it, and what files it reads.
#pragma once

#include "memlock/rules.hpp"

namespace rdmactl::memlock {

inline constexpr const char* limits_directory = "/etc/security/limits.d";

// From the module itself where there is one, so that backports count; else from os-release.
Dialect detect_dialect(const Root& root);

// The arguments of one pam_limits line.
struct PamOptions {
    std::string conf;  // read this file and no other
    bool set_all = false;
};

struct PamStack {
    std::string file;               // empty if the service has none
    std::vector<PamOptions> calls;  // the pam_limits lines that a session reaches
    bool ends_early = false;        // at a "sufficient" module that always succeeds
};

PamStack read_stack(const Root& root, const std::string& service);

// False only if sshd's configuration can be read and does not say "UsePAM yes".
bool sshd_uses_pam(const Root& root);

struct LimitsFiles : LimitsFile {
    std::optional<Error> refusal;  // why pam_limits fails every session
    std::optional<Error> hidden;   // a file that pam_limits, being root, can read and we cannot
};

Result<LimitsFiles> read_limits(const Tree& tree, const Dialect& dialect, const std::string& conf);

// Files in limits.d that set memlock, and that are never read because of their names.
std::vector<Error> find_misnamed_files(const Root& root);

}  // namespace rdmactl::memlock
