// The encoding of text, and text files as people save them.
#pragma once

#include "base/error.hpp"

namespace rdmactl {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
inline constexpr std::string_view no_break_space = "\xc2\xa0";  // comes with text from the web

// Code::bad_config if the bytes are UTF-16, compressed or binary. The message is a predicate for
// the name of the file, such as "is UTF-16". With the `path` of a regular file, the remedy is a
// command that mends it.
Result<> check_is_text(std::string_view bytes, const std::string& path = {});

bool is_ascii(std::string_view text);

struct Character {
    char32_t point = 0;
    size_t size = 0;  // 0 if the bytes are not UTF-8
};
// The text must not be empty.
Character first_character(std::string_view text);

// Without byte order marks, with plain spaces for no-break ones, and with "\n" ending every line.
std::string plain_text(std::string_view text);

}  // namespace rdmactl
