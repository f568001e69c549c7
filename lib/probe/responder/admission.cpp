#include "probe/responder/admission.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace rdmactl::probe {
namespace {

using config::Key;

Failure busy(const std::string& bound) {
    return fail(Code::responder_busy, strf("the responder is busy: it allows {}", bound),
                "Try again in a moment.");
}

}  // namespace

Result<> check_allowed(const host::Ip& from, const config::Config& config,
                       const OwnSubnets& own_subnets) {
    // An access list that cannot be read must not turn into the default, which may admit more.
    if (!config.is_certain(Key::responder_allow))
        return fail(Code::responder_denied,
                    "the responder answers nobody while it cannot read its access list",
                    "rdmactl config check");
    const auto holds = [&from](const host::Subnet& subnet) { return subnet.contains(from); };
    const auto listed = config.list(Key::responder_allow);
    for (const auto& text : listed)
        if (const auto subnet = host::Subnet::parse(text); subnet && holds(*subnet)) return {};
    if (listed.empty() &&
        (!from.is_globally_routable() || std::ranges::any_of(own_subnets(), holds)))
        return {};
    // The message does not reveal the list.
    return fail(Code::responder_denied, strf("the responder does not answer {}", from.text()),
                "Add that address to RESPONDER_ALLOW in the responder's rdma.conf.");
}

Result<> check_room(const host::Ip& from, const std::vector<host::Ip>& holders) {
    // Any local user may call from any of the loopback addresses.
    const auto loopback = *host::Subnet::parse("127.0.0.0/8");
    const size_t held = std::ranges::count_if(holders, [&](const host::Ip& holder) {
        return holder == from || (loopback.contains(holder) && loopback.contains(from));
    });
    if (held >= max_sessions_per_address)
        return busy(strf("{} sessions for one address", max_sessions_per_address));
    if (holders.size() >= max_sessions) return busy(strf("{} sessions", max_sessions));
    if (held > 0 && holders.size() >= max_sessions - sessions_for_newcomers)
        return busy("one session for each address when it is this full");
    return {};
}

Result<SessionTable> SessionTable::create() {
    void* const page =
        mmap(nullptr, sizeof(Slots), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return fail_errno("cannot map shared memory");
    SessionTable table;
    table.slots_.reset(new (page) Slots{}, [](Slots* slots) { munmap(slots, sizeof(Slots)); });
    return table;
}

void SessionTable::set_state(size_t slot, State state) {
    if (state == State::free) (*slots_)[slot].pinned = 0;
    (*slots_)[slot].state = state;
}

size_t SessionTable::active_sessions() const {
    return std::ranges::count_if(*slots_,
                                 [](const Slot& slot) { return slot.state == State::active; });
}

Result<> SessionTable::pin(size_t slot, size_t bytes) {
    // Claiming before counting keeps two sessions from both taking the last of it.
    (*slots_)[slot].pinned = bytes;
    size_t total = 0;
    for (const auto& each : *slots_) total += each.pinned;
    if (total <= max_pinned || bytes == 0) return {};
    (*slots_)[slot].pinned = 0;
    return busy(strf("{} of pinned memory", format_size(max_pinned)));
}

}  // namespace rdmactl::probe
