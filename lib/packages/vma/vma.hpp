// What libvma and XLIO need of a host, a user and a program.
#pragma once

#include "api/vma.hpp"
#include "varlink/call.hpp"

namespace rdmactl::vma {

// `directories` are searched before the distribution's own.
std::optional<api::VmaLibrary> find_vma(const Root& root, const Strings& directories = {});

// Gathers the facts, with a real queue pair on each port. add_verdict() draws the conclusion.
Result<api::VmaReply> check_vma(const api::CheckVmaRequest& request, const Call& call);

// What an executable file means for preloading.
struct Program {
    std::string path;
    bool is_static = false;
    bool has_net_raw = false;    // as a file capability, or by being setuid root
    bool is_privileged = false;  // so the loader preloads only a setuid library, and by name
};

Result<Program> read_program(const std::string& name);

// Sets ok and preload, and adds findings. No method takes a path, so the CLI calls it again
// when it is given a program.
void add_verdict(api::VmaReply& reply, const Root& root,
                 const std::optional<Program>& program = {});

}  // namespace rdmactl::vma
