#include "base/deadline.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

namespace rdmactl {

Duration from_seconds(double seconds) {
    constexpr double a_year = 366 * 86400.0;  // keeps the clock's arithmetic from overflowing
    if (!(seconds > 0)) return 0ms;
    return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(seconds, a_year)));
}

std::string local_time(time_t when) {
    std::tm parts{};
    std::array<char, 64> text{};
    std::strftime(text.data(), text.size(), "%F %T %Z", localtime_r(&when, &parts));
    return text.data();
}

double to_seconds(Duration duration) {
    return std::chrono::duration<double>(duration).count();
}

Duration Deadline::left() const {
    return std::max(0ms, std::chrono::ceil<Duration>(end_ - std::chrono::steady_clock::now()));
}

int Deadline::poll_timeout() const {
    return static_cast<int>(std::min<Duration::rep>(left().count(), INT_MAX));
}

Deadline Deadline::within(Duration limit) const {
    return limit < left() ? Deadline(limit) : *this;
}

void Deadline::pause(Duration interval) const {
    poll(nullptr, 0, within(interval).poll_timeout());
}

Result<> wait_for_fd(int fd, short events, Deadline deadline) {
    pollfd watched{.fd = fd, .events = events};
    while (true) {
        const int ready = poll(&watched, 1, deadline.poll_timeout());
        if (ready > 0) return {};
        if (ready == 0) return fail_errno("no answer", ETIMEDOUT);
        if (errno != EINTR) return fail_errno("poll");
    }
}

Result<> write_all(int fd, std::string_view bytes, Deadline deadline) {
    while (!bytes.empty()) {
        auto written = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
        if (written < 0 && errno == ENOTSOCK) written = write(fd, bytes.data(), bytes.size());
        if (written >= 0) {
            bytes.remove_prefix(written);
        } else if (errno == EAGAIN) {
            TRY(wait_for_fd(fd, POLLOUT, deadline));
        } else if (errno != EINTR) {
            return fail_errno("cannot write");
        }
    }
    return {};
}

Result<size_t> read_some(int fd, std::string& into, size_t most, Deadline deadline) {
    std::array<char, 16384> chunk;
    while (true) {
        TRY(wait_for_fd(fd, POLLIN, deadline));
        const auto count = read(fd, chunk.data(), std::min(most, chunk.size()));
        if (count >= 0) {
            into.append(chunk.data(), count);
            return count;
        }
        if (errno != EINTR && errno != EAGAIN) return fail_errno("cannot read");
    }
}

}  // namespace rdmactl
