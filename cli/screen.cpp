#include "cli/screen.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <array>
#include <cstdio>

#include "cli/render.hpp"

namespace rdmactl::cli {
namespace {

// The alternate screen, without a cursor, and without wrapping.
constexpr std::string_view enter_screen = "\033[?1049h\033[?25l\033[?7l";
constexpr std::string_view leave_screen = "\033[?7h\033[?25h\033[?1049l";

winsize window_size() {
    winsize size{};
    const bool is_known =
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0;
    return is_known ? size : winsize{24, 80};
}

}  // namespace

Screen::Screen() {
    sigset_t handled;
    sigemptyset(&handled);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH})
        sigaddset(&handled, number);
    sigprocmask(SIG_BLOCK, &handled, &mask_before_);
    signals_.reset(signalfd(-1, &handled, SFD_CLOEXEC));
    take();
}

Screen::~Screen() {
    give_back();
    sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
}

void Screen::take() {
    if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) {
        modes_before_ = modes;
        modes.c_lflag &= ~(ICANON | ECHO);
        modes.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    }
    write_out(enter_screen);
}

void Screen::give_back() const {
    write_out(leave_screen);
    std::fflush(stdout);
    if (modes_before_) tcsetattr(STDIN_FILENO, TCSAFLUSH, &*modes_before_);
}

size_t Screen::rows() {
    return window_size().ws_row;
}

void Screen::draw(std::string_view text) {
    const auto size = window_size();
    std::string frame;
    size_t row = 0;
    for (const auto line : lines_of(text))
        if (row < size.ws_row)
            frame += strf("\033[{}H\033[K{}", ++row, cut_to_width(line, size.ws_col));
    if (row < size.ws_row) frame += strf("\033[{}H\033[J", row + 1);
    write_out(frame);
    std::fflush(stdout);
}

// A signal has its usual effect, on a terminal that is back in order.
Screen::Event Screen::on_signal() {
    signalfd_siginfo info{};
    if (read(signals_.get(), &info, sizeof info) <= 0 || info.ssi_signo == SIGWINCH)
        return Event::redraw;
    give_back();
    sigset_t blocked;
    raise(static_cast<int>(info.ssi_signo));
    sigprocmask(SIG_SETMASK, &mask_before_, &blocked);
    // It was ignored, or we were stopped and now go on.
    sigprocmask(SIG_SETMASK, &blocked, nullptr);
    take();
    return Event::redraw;
}

Screen::Event Screen::wait(int fd, Deadline deadline) {
    std::array<pollfd, 3> watched{
        {{signals_.get(), POLLIN}, {modes_before_ ? STDIN_FILENO : -1, POLLIN}, {fd, POLLIN}}};
    poll(watched.data(), watched.size(), deadline.poll_timeout());
    if (watched[0].revents != 0) return on_signal();
    if (char key = 0; watched[1].revents != 0)
        return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' ? Event::quit : Event::redraw;
    return watched[2].revents != 0 ? Event::readable : Event::redraw;
}

}  // namespace rdmactl::cli
