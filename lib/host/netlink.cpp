#include "host/netlink.hpp"

#include <linux/genetlink.h>
#include <sys/socket.h>

namespace rdmactl::host {
namespace {

std::span<const uint8_t> payload_of(const nlattr* attribute) {
    return {static_cast<const uint8_t*>(mnl_attr_get_payload(attribute)),
            mnl_attr_get_payload_len(attribute)};
}

Result<> ask_generic(int family, int command, const std::function<void(nlmsghdr*)>& fill,
                     const std::function<void(const Attributes&)>& take) {
    const auto with_header = [&](nlmsghdr* request) {
        *static_cast<genlmsghdr*>(mnl_nlmsg_put_extra_header(request, sizeof(genlmsghdr))) = {
            .cmd = static_cast<uint8_t>(command), .version = 1};
        fill(request);
    };
    return ask_netlink(NETLINK_GENERIC, family, NLM_F_ACK, with_header, [&](const nlmsghdr* reply) {
        take(Attributes::of(reply, sizeof(genlmsghdr)));
    });
}

}  // namespace

Attributes::Attributes(const void* start, const void* end) {
    const auto left = [end](const nlattr* attribute) {
        return static_cast<int>(static_cast<const char*>(end) -
                                reinterpret_cast<const char*>(attribute));
    };
    for (const auto* attribute = static_cast<const nlattr*>(start);
         mnl_attr_ok(attribute, left(attribute)); attribute = mnl_attr_next(attribute))
        all_.push_back(attribute);
}

Attributes Attributes::of(const nlmsghdr* message, size_t header_size) {
    return {mnl_nlmsg_get_payload_offset(message, header_size),
            mnl_nlmsg_get_payload_tail(message)};
}

const nlattr* Attributes::find(int type, mnl_attr_data_type kind) const {
    for (const nlattr* attribute : all_)
        if (mnl_attr_get_type(attribute) == type && mnl_attr_validate(attribute, kind) == 0)
            return attribute;
    return nullptr;
}

std::string Attributes::text(int type) const {
    const nlattr* const found = find(type, MNL_TYPE_NUL_STRING);
    return found != nullptr ? mnl_attr_get_str(found) : "";
}

std::span<const uint8_t> Attributes::bytes(int type) const {
    const nlattr* const found = find(type, MNL_TYPE_BINARY);
    return found != nullptr ? payload_of(found) : std::span<const uint8_t>{};
}

std::vector<std::span<const uint8_t>> Attributes::all_bytes(int type) const {
    std::vector<std::span<const uint8_t>> found;
    for (const nlattr* attribute : all_)
        if (mnl_attr_get_type(attribute) == type) found.push_back(payload_of(attribute));
    return found;
}

std::vector<Attributes> Attributes::nests(int type) const {
    std::vector<Attributes> found;
    for (const auto payload : all_bytes(type))
        found.push_back({payload.data(), payload.data() + payload.size()});
    return found;
}

Result<> ask_netlink(int protocol, int type, int flags, const std::function<void(nlmsghdr*)>& fill,
                     std::function<void(const nlmsghdr*)> take) {
    const auto* const what = protocol == NETLINK_RDMA    ? "RDMA netlink"
                             : protocol == NETLINK_ROUTE ? "route netlink"
                                                         : "generic netlink";
    const Owned<mnl_socket, mnl_socket_close> socket(mnl_socket_open2(protocol, SOCK_CLOEXEC));
    if (!socket || mnl_socket_bind(socket.get(), 0, MNL_SOCKET_AUTOPID) < 0)
        return fail_errno(what);
    const timeval timeout{.tv_sec = 10};
    setsockopt(mnl_socket_get_fd(socket.get()), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);

    std::vector<char> buffer(size_t{32} << 10);
    nlmsghdr* const request = mnl_nlmsg_put_header(buffer.data());
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    fill(request);
    if (mnl_socket_sendto(socket.get(), request, request->nlmsg_len) < 0) return fail_errno(what);

    const auto relay = [](const nlmsghdr* message, void* callback) noexcept {
        (*static_cast<decltype(take)*>(callback))(message);
        return MNL_CB_OK;
    };
    while (true) {
        const auto size = mnl_socket_recvfrom(socket.get(), buffer.data(), buffer.size());
        const int state =
            size < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer.data(), size, 0, 0, relay, &take);
        if (state == MNL_CB_ERROR) return fail_errno(what);
        if (state == MNL_CB_STOP) return {};
    }
}

Result<> ask_family(const char* family, int command, const std::function<void(nlmsghdr*)>& fill,
                    const std::function<void(const Attributes&)>& take) {
    int id = 0;
    TRY(ask_generic(
        GENL_ID_CTRL, CTRL_CMD_GETFAMILY,
        [family](nlmsghdr* request) { mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, family); },
        [&id](const Attributes& answer) { id = answer.u16(CTRL_ATTR_FAMILY_ID); }));
    return ask_generic(id, command, fill, take);
}

Fd subscribe_to_routing(std::initializer_list<int> groups) {
    Fd own(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
    sockaddr_nl address{.nl_family = AF_NETLINK};
    for (const int group : groups) address.nl_groups |= 1U << (group - 1);
    if (bind(own.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0)
        own.reset();
    return own;
}

Result<> send_change(int type, int flags, const std::function<void(nlmsghdr*)>& fill) {
    auto done = ask_netlink(NETLINK_ROUTE, type, NLM_F_ACK | flags, fill, [](const nlmsghdr*) {});
    if (!done) done.error().message = errno_text(done.error().number);
    return done;
}

Result<> dump_routing(int type, size_t header_size, std::function<void(const nlmsghdr*)> take) {
    const auto fill = [=](nlmsghdr* request) { mnl_nlmsg_put_extra_header(request, header_size); };
    return ask_netlink(NETLINK_ROUTE, type, NLM_F_DUMP, fill, std::move(take));
}

Result<> dump_steadily(int type, size_t header_size, const std::function<void()>& forget,
                       const std::function<void(const nlmsghdr*)>& take) {
    for (int tries_left = 3;; --tries_left) {
        auto dumped = dump_routing(type, header_size, take);
        if (dumped || dumped.error().number != EINTR || tries_left == 0) return dumped;
        forget();
    }
}

}  // namespace rdmactl::host
