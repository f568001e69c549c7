#include "base/text_file.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/handle.hpp"
#include "base/text.hpp"

namespace rdmactl {
namespace {

// The file is replaced only once all of it has been converted, by a copy with its owner and mode.
Remedy converting_command(std::string_view filter, const std::string& path) {
    const Owned<char, free> file(realpath(path.c_str(), nullptr));
    if (struct stat status{}; !file || stat(file.get(), &status) < 0 || !S_ISREG(status.st_mode))
        return strf("Pass it through `{}`.", filter);
    return persistent_fix(strf("cp -a {0} {1} && {2} <{0} >{1} && mv -f {1} {0}",
                               shell_quote(file.get()),
                               shell_quote(strf("{}.converted", file.get())), filter));
}

}  // namespace

Result<> check_is_text(std::string_view bytes, const std::string& path) {
    const auto nul = bytes.find('\0');
    if (nul == std::string_view::npos) return {};
    if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
        return fail(Code::bad_config, "is UTF-16",
                    converting_command("iconv -f UTF-16 -t UTF-8", path));
    if (bytes.starts_with("\x1f\x8b"))
        return fail(Code::bad_config, "is compressed with gzip",
                    converting_command("gzip -dc", path));
    return fail(Code::bad_config,
                strf("holds a NUL byte in line {}, so it is not UTF-8 text",
                     lines_of(bytes.substr(0, nul + 1)).size()),
                "Save it as plain UTF-8 text.");
}

bool is_ascii(std::string_view text) {
    return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

Character first_character(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) return {lead, 1};
    const size_t size = std::countl_one(lead);
    if (size < 2 || size > 4 || size > text.size()) return {};
    char32_t point = lead & (0x7fU >> size);
    for (const char byte : text.substr(1, size - 1)) {
        if ((byte & 0xc0) != 0x80) return {};
        point = point << 6 | (byte & 0x3f);
    }
    constexpr char32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    if (point < least[size] || point > 0x10ffff || is_surrogate) return {};
    return {point, size};
}

std::string plain_text(std::string_view text) {
    constexpr std::pair<std::string_view, std::string_view> spellings[] = {
        {byte_order_mark, ""}, {no_break_space, " "}, {"\r\n", "\n"}, {"\r", "\n"}};
    std::string plain(text);
    for (const auto& [odd, usual] : spellings) plain = replace_all(plain, odd, usual);
    return plain;
}

}  // namespace rdmactl
