// Showing, checking and editing rdma.conf.
#pragma once

#include "api/method.hpp"
#include "config/config.hpp"

namespace rdmactl::api {

struct ConfigReply {
    bool ok = true;
    std::vector<config::Setting> settings;
    Findings findings;
    RDMACTL_FIELDS(ConfigReply, ok, settings, findings)
};

struct SetConfigRequest {
    std::string key;
    std::string value;
    RDMACTL_FIELDS(SetConfigRequest, key, value)
};

inline constexpr Method<Empty, ConfigReply> get_config{
    "GetConfig", Access::anyone, 10s, "The effective settings, and what is wrong with the files."};
inline constexpr Method<SetConfigRequest, ConfigReply> set_config{
    "SetConfig", Access::change, 20s, "Sets one key in rdma.conf. The reply holds that setting."};

}  // namespace rdmactl::api
