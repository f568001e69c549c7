#include "daemon/methods.hpp"

namespace rdmactl::daemon {

const Methods& all_methods() {
    static const Methods table = [] {
        Methods rows;
        for (const auto subject : {stack_methods, config_methods, sm_methods, memlock_methods,
                                   probe_methods, doctor_methods, fleet_methods})
            for (auto& row : subject()) rows.push_back(std::move(row));
        return rows;
    }();
    return table;
}

const MethodRow* find_method(std::string_view name) {
    for (const auto& row : all_methods())
        if (row.name == name) return &row;
    return nullptr;
}

std::string interface_description() {
    api::Interface interface;
    for (const auto& row : all_methods()) row.describe(interface);
    return interface.text();
}

}  // namespace rdmactl::daemon
