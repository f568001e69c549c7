// Facts that are fixed when rdmactl is built.
#pragma once

#include <string>
#include <string_view>

namespace rdmactl {

std::string_view version();

// The path of rdmactld or rdmactl-probe: beside the running program, else where it is installed.
std::string helper_path(std::string_view name);

}  // namespace rdmactl
