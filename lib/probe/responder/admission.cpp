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
    // The list itself is no business of someone who is not on it.
    return fail(Code::responder_denied, strf("the responder does not answer {}", from.text()),
                "Add that address to RESPONDER_ALLOW in the peer's rdma.conf.");
}

Result<> check_room(const host::Ip& from, const std::vector<host::Ip>& holders) {
    if (std::cmp_greater_equal(std::ranges::count(holders, from), max_sessions_per_address))
        return busy(strf("{} sessions for one address", max_sessions_per_address));
    if (holders.size() >= max_sessions) return busy(strf("{} sessions", max_sessions));
    return {};
}

Result<Ledger> Ledger::create() {
    void* const page =
        mmap(nullptr, sizeof(Seats), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return fail_errno("cannot map shared memory");
    Ledger ledger;
    ledger.seats_.reset(new (page) Seats{}, [](Seats* seats) { munmap(seats, sizeof(Seats)); });
    return ledger;
}

void Ledger::open(size_t seat) {
    (*seats_)[seat].taken = true;
}

void Ledger::close(size_t seat) {
    auto& freed = (*seats_)[seat];
    freed.pinned = 0;
    freed.idle = false;
    freed.taken = false;
}

Result<> Ledger::pin(size_t seat, size_t bytes) {
    // Claiming before counting keeps two sessions from both taking the last of it.
    (*seats_)[seat].pinned = bytes;
    size_t total = 0;
    for (const auto& each : *seats_) total += each.pinned;
    if (total <= max_pinned || bytes == 0) return {};
    (*seats_)[seat].pinned = 0;
    return busy(strf("{} of pinned memory", format_size(max_pinned)));
}

size_t Ledger::sessions() const {
    return std::ranges::count_if(*seats_,
                                 [](const Seat& seat) { return seat.taken && !seat.idle; });
}

}  // namespace rdmactl::probe
