// fmt's formatting, with its header-only body compiled once instead of in every file.
#pragma once

#include <fmt/core.h>

#include <string>

namespace rdmactl {

std::string vstrf(fmt::string_view format, fmt::format_args args);

template <class... Args>
std::string strf(fmt::format_string<const Args&...> format, const Args&... args) {
    return vstrf(format, fmt::make_format_args(args...));
}

}  // namespace rdmactl
