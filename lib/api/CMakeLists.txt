rdmactl_library(host config nlohmann_json::nlohmann_json)
