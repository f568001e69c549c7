#include "views/snapshot/scrambler.hpp"

#include <algorithm>
#include <array>

namespace rdmactl::snapshot {
namespace {

size_t span_of(std::string_view text, std::string_view letters) {
    return std::min(text.find_first_not_of(letters), text.size());
}

constexpr std::string_view hex_digits = "0123456789abcdefABCDEF";

}  // namespace

// Whether a bit flips depends only on the bits above it, so common prefixes stay common. The
// first always flips, so that no value stands for itself.
uint64_t Scrambler::scramble(uint64_t value, int bits, int kept_bits) {
    if (value == 0) return 0;  // "none" in every kind of address
    auto result = value;
    for (int bit = bits - kept_bits - 1; bit >= 0; --bit) {
        const auto flips = flips_.try_emplace({bits, bit, value >> bit >> 1},
                                              bit == bits - kept_bits - 1 || random_() % 2 == 0);
        result ^= uint64_t{flips.first->second} << bit;
    }
    return result;
}

// Keeps the separators of 0002:c903:0000:1234 and 52:54:00:12:34:56 in their places.
std::string Scrambler::scramble_hex(std::string text) {
    const auto digits = join(split(text, ":"), "");
    const auto bits = static_cast<int>(digits.size() * 4);
    const auto scrambled = strf(
        "{:0{}x}", scramble(parse_int<uint64_t>(digits, 16).value_or(0), bits, 0), digits.size());
    auto next = scrambled.begin();
    for (char& letter : text)
        if (letter != ':') letter = *next++;
    return text;
}

host::Ip Scrambler::scramble_ip(host::Ip ip) {
    const auto scramble_bytes = [&](size_t first, size_t count, int kept_bits) {
        uint64_t value = 0;
        for (size_t i = 0; i < count; ++i) value = value << 8 | ip.bytes.at(first + i);
        value = scramble(value, static_cast<int>(count * 8), kept_bits);
        for (size_t i = count; i-- > 0; value >>= 8) ip.bytes.at(first + i) = value & 0xff;
    };
    if (ip.is_ipv4()) {
        if (ip.bytes[12] != 127) scramble_bytes(12, 4, 8);
    } else if (ip.text() != "::1") {
        if (!ip.is_link_local()) scramble_bytes(1, 7, 0);
        scramble_bytes(8, 8, 0);  // as a GUID, which it often is
    }
    return ip;
}

std::optional<Substitution> Scrambler::hex_at(std::string_view text) {
    const auto size = span_of(text, hex_digits);
    if (size < 12 || size > 16) return std::nullopt;
    // Twelve digits are a MAC address, and more are a GUID that may lack its leading zeros.
    return Substitution{size,
                        scramble_hex(strf("{:0>{}}", text.substr(0, size), size == 12 ? 12 : 16))};
}

std::optional<Substitution> Scrambler::address_at(std::string_view text) {
    constexpr size_t gid_size = 39;
    constexpr size_t longest = 64;
    text = text.substr(0, longest);
    // A sentence may go on with a stop or a colon, and an IPv4 address with ":PORT".
    const auto run = text.substr(0, span_of(text, std::string(hex_digits) + ":."));
    for (const auto candidate : {run, trim(run, ":."), run.substr(0, run.find(':'))}) {
        const std::string word(candidate);
        if (!text.starts_with(word) || word.size() < 3) continue;
        // Bytes, as in a MAC address, an EUI-64 and IPoIB's address, which ends with a GUID.
        if (const auto bytes = split(word, ":"); contains(std::array{6U, 8U, 20U}, bytes.size()) &&
                                                 word.size() == 3 * bytes.size() - 1 &&
                                                 !mentions(word, ".")) {
            const size_t kept = bytes.size() == 20 ? 3 * 12 : 0;
            return Substitution{word.size(),
                                word.substr(0, kept) + scramble_hex(word.substr(kept))};
        }
        if (const auto ip = host::Ip::parse(word))
            return Substitution{word.size(), word.size() == gid_size ? scramble_ip(*ip).gid_text()
                                                                     : scramble_ip(*ip).text()};
        if (std::ranges::count(word, ':') == 3 && word.size() == 19 && !mentions(word, "."))
            return Substitution{word.size(), scramble_hex(word)};
    }
    return std::nullopt;
}

}  // namespace rdmactl::snapshot
