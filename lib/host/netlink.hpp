// One request to the kernel over netlink, and the attributes of its answers.
#pragma once

#include <libmnl/libmnl.h>

#include <functional>
#include <span>

#include "base/text.hpp"

namespace rdmactl::host {

// The attributes of a message or a nest. One that is absent reads as empty or 0.
class Attributes {
  public:
    // `header_size` is that of the protocol's own header, which comes first.
    static Attributes of(const nlmsghdr* message, size_t header_size = 0);

    std::string text(int type) const;
    uint32_t u32(int type) const;
    uint64_t u64(int type) const;
    uint8_t u8(int type) const;
    std::span<const uint8_t> bytes(int type) const;
    std::vector<std::span<const uint8_t>> all_bytes(int type) const;
    std::vector<Attributes> nests(int type) const;

  private:
    Attributes(const void* start, const void* end);
    const nlattr* find(int type, mnl_attr_data_type kind) const;

    std::vector<const nlattr*> all_;
};

// `flags` has NLM_F_DUMP or NLM_F_ACK, so that the answers have an end. Errors keep their errno.
Result<> ask_netlink(int protocol, int type, int flags, const std::function<void(nlmsghdr*)>& fill,
                     std::function<void(const nlmsghdr*)> take);

}  // namespace rdmactl::host
