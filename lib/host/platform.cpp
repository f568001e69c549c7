#include "host/platform.hpp"

#include <fcntl.h>
#include <sys/utsname.h>

#include "base/build.hpp"
#include "host/distribution.hpp"

namespace rdmactl::host {
namespace {

// Only the first processor's entry is read, since each one may interrupt the core that it is about.
bool is_virtualized(const Root& root) {
    const Fd file(open(root.path("/proc/cpuinfo").c_str(), O_RDONLY | O_CLOEXEC));
    std::string start;
    if (file) std::ignore = read_some(file.get(), start, 3000, Deadline(1s));
    return contains(split(start), "hypervisor") || root.exists("/sys/hypervisor/type");
}

}  // namespace

Platform read_platform(const Root& root, const Strings& drivers) {
    utsname names{};
    uname(&names);
    Platform platform{.host = names.nodename,
                      .product = root.attribute("/sys/class/dmi/id/product_name"),
                      .architecture = names.machine,
                      .virtualized = is_virtualized(root),
                      .distribution = read_distribution(root).name,
                      .kernel = root.attribute("/proc/sys/kernel/osrelease"),
                      .rdmactl = std::string(version())};
    for (const auto& driver : drivers)
        if (auto text = root.attribute(strf("/sys/module/{}/version", driver)); !text.empty())
            platform.driver_versions[driver] = std::move(text);
    return platform;
}

}  // namespace rdmactl::host
