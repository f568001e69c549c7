// Showing, checking and editing rdma.conf.
#pragma once

#include "api/method.hpp"
#include "config/config.hpp"

namespace rdmactl::api {

struct ConfigReply {
    bool ok = true;
    std::vector<config::Setting> settings;
    Findings findings;
    bool changed = false;
    bool dry_run = false;
    RDMACTL_FIELDS(ConfigReply, ok, changed, dry_run, settings, findings)
};

struct SetConfigRequest {
    std::string key;
    std::string value;
    bool dry_run = false;
    std::optional<std::map<std::string, std::string>> more;  // further keys, with their values
    RDMACTL_FIELDS(SetConfigRequest, key, value, dry_run, more)
};

struct UnsetConfigRequest {
    std::string key;
    bool dry_run = false;
    RDMACTL_FIELDS(UnsetConfigRequest, key, dry_run)
};

struct GetConfigRequest {
    std::optional<std::string> key;  // only this one
    RDMACTL_FIELDS(GetConfigRequest, key)
};

inline constexpr Method<GetConfigRequest, ConfigReply> get_config{
    "GetConfig", Access::anyone, 10s, "The effective settings, and what is wrong with the files."};
inline constexpr Method<SetConfigRequest, ConfigReply> set_config{
    "SetConfig", Access::edit, 20s,
    "Sets keys in rdma.conf, all or none. The reply holds those settings."};
inline constexpr Method<UnsetConfigRequest, ConfigReply> unset_config{
    "UnsetConfig", Access::edit, 20s, "Removes one key from rdma.conf and its drop-ins."};

}  // namespace rdmactl::api
