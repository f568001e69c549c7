// Replacing a file in one step, so that a crash or a full disk leaves the old one whole.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "base/error.hpp"

namespace rdmactl {

inline constexpr mode_t public_mode = 0644;
inline constexpr mode_t private_mode = 0600;

// The name, in the same directory, under which a file's next content is written. Readers of drop-in
// directories skip it, because it is hidden.
std::string temporary_name(std::string_view name);

struct Replacement {
    std::string_view content;
    mode_t mode = public_mode;  // unless it inherits one
    bool inherits = false;      // the owner, mode and extended attributes of a file that is there
    // Writers that take no lock each need a temporary file of their own. The others share a name,
    // so that what a killed one left goes with the next write.
    bool has_other_writers = false;
};

// It never follows a link and never writes into a file that exists, so whoever else may write in
// the directory gains nothing. Code::refused if `name` is there and is no regular file.
Result<> replace_at(int directory, const std::string& name, const Replacement& replacement);

}  // namespace rdmactl
