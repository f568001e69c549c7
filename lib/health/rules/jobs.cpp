// Whether the caller's own NCCL, UCX and libfabric variables fit this host.
#include <algorithm>

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

// Each tells whether one item of a library's list names the port.
bool nccl_names(const Facts& /*facts*/, const host::Port& port, const std::string& item,
                bool exact) {
    const auto parts = split(item, ":");
    return !parts.empty() &&
           (exact ? port.device == parts[0] : port.device.starts_with(parts[0])) &&
           (parts.size() < 2 || parse_int<int>(parts[1]) == port.port ||
            item.starts_with(parts[0] + "::"));
}

bool ucx_names(const Facts& /*facts*/, const host::Port& port, const std::string& item,
               bool /*exact*/) {
    return item == "all" || item == strf("{}:{}", port.device, port.port);
}

bool interface_names(const Facts& facts, const host::Port& port, const std::string& item,
                     bool /*exact*/) {
    return item == port.netdev || contains(facts.netdevs_of(port), item) ||
           item.starts_with(port.netdev + ".");
}

struct DeviceList {
    std::string_view variable;
    std::string_view gid_variable;
    std::string_view library;
    bool (*names)(const Facts&, const host::Port&, const std::string& item, bool exact);
};

constexpr DeviceList device_lists[] = {
    {"NCCL_IB_HCA", "NCCL_IB_GID_INDEX", "nccl", nccl_names},
    {"UCX_NET_DEVICES", "UCX_IB_GID_INDEX", "ucx", ucx_names},
    {"FI_VERBS_DEVICE_NAME", "FI_VERBS_GID_IDX", "libfabric", nccl_names},
    {"FI_VERBS_IFACE", "", "libfabric", interface_names},
};

class ListChecker {
  public:
    ListChecker(const Facts& facts, const DeviceList& list) : facts_(facts), list_(list) {
        const auto value = value_of(list.variable);
        const auto start = std::min(value.find_first_not_of("^="), value.size());
        excludes_ = mentions(value.substr(0, start), "^");
        exact_ = mentions(value.substr(0, start), "=");
        items_ = split(value.substr(start), ",");
    }

    Findings run() && {
        // A list of what to leave out may well name what is dead or missing.
        if (!excludes_)
            for (const auto& item : items_) check_item(item);
        if (const auto index = parse_int<uint8_t>(trim(value_of(list_.gid_variable))))
            for (const auto& port : facts_.ports())
                if (is_chosen(port) && !port_fault(facts_, port)) check_gid(port, *index);
        return std::move(findings_);
    }

    bool names_any() const { return !items_.empty(); }

    bool is_chosen(const host::Port& port) const {
        const auto names = [&](const auto& item) {
            return list_.names(facts_, port, item, exact_);
        };
        return items_.empty() || std::ranges::any_of(items_, names) != excludes_;
    }

  private:
    std::string value_of(std::string_view variable) const {
        const auto found = facts_.job_variables.find(std::string(variable));
        return found == facts_.job_variables.end() ? "" : found->second;
    }

    void warn(std::string message, std::optional<std::string> port = {}) {
        findings_.push_back({Code::job_setting, Severity::warning, Where::local, std::move(message),
                             strf("eval \"$(rdmactl env {})\"", list_.library), std::move(port)});
    }

    void check_item(const std::string& item) {
        // For UCX, a name without a port is an interface for TCP.
        if (list_.names == ucx_names && !mentions(item, ":")) {
            if (!facts_.hardware->device(item).name.empty())
                warn(strf("{} names {} without a port, so UCX does not find it", list_.variable,
                          item));
            return;
        }
        auto ports = host::ports_of(facts_.hardware->devices);
        std::erase_if(ports,
                      [&](const auto& port) { return !list_.names(facts_, port, item, exact_); });
        if (ports.empty())
            return warn(
                strf("{} names {}, and this host has no such RDMA port", list_.variable, item));
        // The libraries pass over a port that is down, but not over one that has no address.
        const bool none_works = std::ranges::all_of(
            ports, [this](auto& port) { return port_fault(facts_, port).has_value(); });
        for (const auto& port : ports)
            if (const auto fault = port_fault(facts_, port);
                fault && (none_works || port.is_active()))
                return warn(strf("{} names {}, but {}", list_.variable, item, fault->message),
                            port.label());
    }

    void check_gid(const host::Port& port, int index) {
        const auto gid = std::ranges::find(port.gids, index, &host::Gid::index);
        const auto say = [&](std::string_view what) {
            warn(strf("{} is {}, which on {} is {}", list_.gid_variable, index, port.label(), what),
                 port.label());
        };
        if (gid == port.gids.end()) return say("empty");
        if (port.transport != host::Transport::roce) return;
        if (gid->is_link_local()) return say("a link-local address, and crosses no router");
        if (gid->type == host::GidType::roce_v1) say("for RoCE v1, and crosses no router");
    }

    const Facts& facts_;
    const DeviceList& list_;
    bool excludes_ = false;
    bool exact_ = false;
    Strings items_;
    Findings findings_;
};

}  // namespace

bool is_job_variable(std::string_view name) {
    return !name.empty() && std::ranges::any_of(device_lists, [name](const DeviceList& list) {
        return name == list.variable || name == list.gid_variable;
    });
}

bool jobs_leave_out(const Facts& facts, const host::Port& port) {
    bool is_left_out = false;
    for (const auto& list : device_lists) {
        const ListChecker checker(facts, list);
        if (checker.names_any() && checker.is_chosen(port)) return false;
        is_left_out = is_left_out || checker.names_any();
    }
    return is_left_out;
}

Findings bad_job_settings(const Facts& facts) {
    Findings findings;
    for (const auto& list : device_lists) append(findings, ListChecker(facts, list).run());
    return findings;
}

Rules job_rules() {
    return {
        {has<&Facts::hardware>, bad_job_settings},
    };
}

}  // namespace rdmactl::health
