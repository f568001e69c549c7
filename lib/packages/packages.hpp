// Listing, installing and removing the distribution's RDMA packages.
#pragma once

#include "packages/manager.hpp"

namespace rdmactl::packages {

struct Request {
    api::PackageManager manager = api::PackageManager::apt;
    Strings words;  // groups and names
    bool with_optional = false;
};

Result<api::PackageList> list(const Request& request);

// Asks the package manager what it would do, and refuses a plan that would do harm.
Result<api::PackagePlan> plan(const Root& root, Operation operation, const Request& request);

// Runs the plan's command with its output on `output`. No subnet manager starts, then or at boot.
Result<> apply(const Root& root, const api::PackagePlan& plan, int output);

struct Activity {
    bool stack_runs = false;
    std::map<std::string, pid_t> daemons;
};

Result<> check_harmless(const api::PackagePlan& plan, Operation operation,
                        const Activity& activity);

}  // namespace rdmactl::packages
