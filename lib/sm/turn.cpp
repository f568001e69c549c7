#include "sm/turn.hpp"

namespace rdmactl::sm {

Result<Fd> take_turn(const Call& call, Deadline deadline) {
    const bool is_root = call.uid == 0;
    std::ignore = call.root.make_directories("/run/rdmactl");
    auto lock = call.root.lock(
        is_root ? "/run/rdmactl/survey.lock" : "/run/rdmactl/survey-users.lock", deadline);
    // A user's private daemon may not open the lock, but neither may it send management packets.
    if (lock || lock.error().code != Code::busy) return std::move(lock).value_or(Fd{});
    return fail(Code::busy,
                is_root ? "another scan of the fabric is still running"
                        : "other users' requests are already searching the fabric",
                "Try again in a moment.");
}

}  // namespace rdmactl::sm
