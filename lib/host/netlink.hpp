// One request to the kernel over netlink, and the attributes of its answers.
#pragma once

#include <libmnl/libmnl.h>

#include <cstring>
#include <span>

#include "base/handle.hpp"
#include "base/text.hpp"

namespace rdmactl::host {

// The protocol's own header, at the start of a message.
template <class Header>
Header& header_of(const nlmsghdr* message) {
    return *static_cast<Header*>(mnl_nlmsg_get_payload(message));
}

// The value at the start of an attribute's payload, if that is long enough.
template <class T>
std::optional<T> decode(std::span<const uint8_t> bytes) {
    if (bytes.size() < sizeof(T)) return std::nullopt;
    T value{};
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

// The attributes of a message or a nest. One that is absent reads as empty or 0.
class Attributes {
  public:
    Attributes(const void* start, const void* end);
    // `header_size` is that of the protocol's own header, which comes first.
    static Attributes of(const nlmsghdr* message, size_t header_size = 0);

    bool has(int type) const { return find(type, MNL_TYPE_BINARY) != nullptr; }
    std::string text(int type) const;
    uint8_t u8(int type) const { return decode<uint8_t>(bytes(type)).value_or(0); }
    uint16_t u16(int type) const { return decode<uint16_t>(bytes(type)).value_or(0); }
    uint32_t u32(int type) const { return decode<uint32_t>(bytes(type)).value_or(0); }
    uint64_t u64(int type) const { return decode<uint64_t>(bytes(type)).value_or(0); }
    std::span<const uint8_t> bytes(int type) const;
    std::vector<std::span<const uint8_t>> all_bytes(int type) const;
    std::vector<Attributes> nests(int type) const;

  private:
    const nlattr* find(int type, mnl_attr_data_type kind) const;

    std::vector<const nlattr*> all_;
};

// `flags` has NLM_F_DUMP or NLM_F_ACK, so that the answers have an end. Errors keep their errno.
Result<> ask_netlink(int protocol, int type, int flags, const std::function<void(nlmsghdr*)>& fill,
                     std::function<void(const nlmsghdr*)> take);
// The same for a command of generic netlink. It fails with ENOENT if the kernel lacks the family.
Result<> ask_family(const char* family, int command, const std::function<void(nlmsghdr*)>& fill,
                    const std::function<void(const Attributes&)>& take);
// A socket that gets the announcements of these RTNLGRP_ groups, and does not block. It is empty
// on a failure.
Fd subscribe_to_routing(std::initializer_list<int> groups);
// A change over route netlink. The message of its error is only that of the errno.
Result<> send_change(int type, int flags, const std::function<void(nlmsghdr*)>& fill);
// All links, addresses or the like, over route netlink. EINTR if they change meanwhile.
Result<> dump_routing(int type, size_t header_size, std::function<void(const nlmsghdr*)> take);
// The same, but after such a change it calls `forget` and starts again, a few times at most.
Result<> dump_steadily(int type, size_t header_size, const std::function<void()>& forget,
                       const std::function<void(const nlmsghdr*)>& take);

}  // namespace rdmactl::host
