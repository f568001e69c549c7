// The whole terminal, for as long as a live view lasts. However that ends, it is given back as it
// was.
#pragma once

#include <termios.h>

#include <csignal>

#include "base/deadline.hpp"
#include "base/handle.hpp"
#include "base/text.hpp"

namespace rdmactl::cli {

class Screen {
  public:
    enum class Event { readable, redraw, quit };

    Screen();
    Screen(const Screen&) = delete;
    Screen& operator=(const Screen&) = delete;
    ~Screen();

    static size_t rows();
    // What does not fit is cut off.
    static void draw(std::string_view text);
    // Until `fd` is readable, the user acts, or the deadline asks for a redraw.
    Event wait(int fd, Deadline deadline);

  private:
    void take();
    void give_back() const;
    Event on_signal();

    std::optional<termios> modes_before_;  // absent if the input is no terminal
    sigset_t mask_before_{};
    Fd signals_;
};

}  // namespace rdmactl::cli
