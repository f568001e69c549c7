// Reads the ports' counters and the adapters' users again and again. It changes no counter mode.
#pragma once

#include <set>

#include "finding/finding.hpp"
#include "views/usage/rates.hpp"
#include "views/usage/users.hpp"

namespace rdmactl::usage {

struct Usage {
    double interval_s = 0;
    std::vector<PortRates> ports;
    std::vector<AdapterUser> users;
    Findings findings;
    RDMACTL_FIELDS(Usage, interval_s, ports, users, findings)
};

// A read may hang in an adapter's firmware, so it belongs in a child.
class Meter {
  public:
    explicit Meter(Root root) : root_(std::move(root)) {}

    // Over the time since the last call. A port that is new has no rates yet.
    Usage read_ports();
    // The same, with the users.
    Usage read();

  private:
    // The files stay open, which does not keep a device from leaving.
    struct WatchedPort {
        std::vector<std::pair<Fd, std::string>> link_files;  // with what each said at the scan
        std::map<std::string, Fd> counter_files;
        std::set<std::string> readable;
        std::string netdev;
        std::string directory;  // of its device
        bool counts_fec = false;
        size_t statistics = 0;  // how many the interface's driver had at the scan
        std::map<std::string, size_t> statistic_indexes;
        host::Counters last;
        PortRates rates;
    };

    bool has_changed() const;
    void scan();
    WatchedPort watch(const host::Device& device, const host::Port& port) const;
    host::Counters read_counters(WatchedPort& port);

    Root root_;
    std::optional<Strings> names_;
    std::vector<host::Device> devices_;
    Strings silent_;
    std::vector<WatchedPort> ports_;
    // Each try to read a restricted counter leaves a line in the kernel's log.
    std::set<std::tuple<std::string, int, std::string>> refused_;
    std::chrono::steady_clock::time_point last_read_;
    UserNames user_names_;
};

}  // namespace rdmactl::usage
