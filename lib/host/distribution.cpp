#include "host/distribution.hpp"

#include "config/syntax.hpp"

namespace rdmactl::host {

Distribution read_distribution(const Root& root) {
    auto text = root.read("/etc/os-release");
    if (!text) text = root.read("/usr/lib/os-release");
    Distribution distribution;
    for (const auto& line : config::parse_assignments(text.value_or(""))) {
        if (line.key == "ID") distribution.ids.insert(distribution.ids.begin(), line.value);
        if (line.key == "PRETTY_NAME") distribution.name = line.value;
        if (line.key == "ID_LIKE") append(distribution.ids, split(line.value));
        if (line.key == "VERSION_ID")
            distribution.major =
                parse_int<int>(line.value.substr(0, line.value.find('.'))).value_or(0);
    }
    return distribution;
}

Strings library_directories(const Root& root) {
    Strings directories{"/usr/lib64", "/lib64"};
    for (const auto* parent : {"/usr/lib", "/lib"}) {
        for (const auto& name : root.list(parent))
            if (mentions(name, "-linux-gnu")) directories.push_back(strf("{}/{}", parent, name));
        directories.emplace_back(parent);
    }
    return directories;
}

}  // namespace rdmactl::host
