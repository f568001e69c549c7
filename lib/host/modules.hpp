// Kernel modules: what is loaded, what would load, and loading through libkmod.
#pragma once

#include "base/files.hpp"
#include "base/handle.hpp"

struct kmod_ctx;

namespace rdmactl::host {

// Our own deny-lists, which are never mistaken for the administrator's.
inline constexpr const char* hold_file = "/run/modprobe.d/rdmactl-stopped.conf";
inline constexpr const char* refused_file = "/etc/modprobe.d/rdmactl.conf";

struct LoadedModule {
    std::string name;
    int references = 0;
    Strings holders;  // the modules that depend on it
    bool operator==(const LoadedModule&) const = default;

    // References that are not other modules: open files, mounts, sessions.
    int users() const { return references - static_cast<int>(holders.size()); }
};

std::vector<LoadedModule> read_modules(const Root& root);
const LoadedModule* find_module(const std::vector<LoadedModule>& modules, std::string_view name);

class Kmod {
  public:
    explicit Kmod(Root root);

    // Loaded, or built into the kernel.
    bool is_present(const std::string& name) const;
    bool is_built_in(const std::string& name) const;
    // The module's own name, where `name` is an alias.
    std::string resolve(const std::string& name) const;
    // module_missing or module_blocked, for the module or one that it depends on.
    std::optional<Error> obstacle(const std::string& name) const;
    // Every module that answers to a device's modalias.
    Strings drivers_for(const std::string& modalias) const;
    std::string path(const std::string& name) const;
    bool is_signed(const std::string& name) const;
    // The symbols that the module's file needs from the kernel and from other modules.
    Strings imports(const std::string& name) const;
    // A loaded module's parameters as NAME=VALUE, but for those that modprobe.d sets and those
    // whose value might not be read back as it is printed.
    Strings parameters(const std::string& name) const;

    // With the options, soft dependencies and install commands of modprobe.d, whose options win
    // over `parameters`.
    Result<> load(const std::string& name, Strings parameters = {}) const;
    // Never by force.
    Result<> unload(const std::string& name) const;

  private:
    static void unref(kmod_ctx* context);

    Root root_;
    Owned<kmod_ctx, unref> context_;
};

}  // namespace rdmactl::host
