// Stand-ins for IP addresses, GIDs, GUIDs and MAC addresses. They keep their form, an IP address
// keeps its first byte, and those that shared a prefix still do.
#pragma once

#include <random>

#include "host/network.hpp"

namespace rdmactl::snapshot {

// What takes the place of the first `size` bytes of a text.
struct Substitution {
    size_t size;
    std::string text;
};

class Scrambler {
  public:
    // For an address with dots or colons at the start of the text.
    std::optional<Substitution> address_at(std::string_view text);
    // For bare digits, as in 0x0002c90300001234 and in the names that udev makes of them.
    std::optional<Substitution> hex_at(std::string_view text);

  private:
    uint64_t scramble(uint64_t value, int bits, int kept_bits);
    std::string scramble_hex(std::string text);
    host::Ip scramble_ip(host::Ip ip);

    std::map<std::tuple<int, int, uint64_t>, bool> flips_;
    std::random_device random_;
};

}  // namespace rdmactl::snapshot
