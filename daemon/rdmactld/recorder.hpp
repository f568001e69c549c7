// Keeps the recorder running, and replaces one that hangs in an adapter. Its successor finds that
// adapter silent, and goes on with the others.
#pragma once

#include "base/child.hpp"
#include "daemon/rdmactld/loop.hpp"
#include "monitor/recorder/recorder.hpp"
#include "varlink/message.hpp"

namespace rdmactl::daemon {

class Recorder {
  public:
    explicit Recorder(sd_event* loop);
    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;
    // Gives it a moment to note when it stopped.
    ~Recorder();

    void on_device_event() const;

  private:
    void start();
    void start_after(Duration delay);
    void on_readable();
    void on_overdue();
    void on_exit(pid_t pid);
    void take(const monitor::RecorderReport& report);

    sd_event* loop_;
    pid_t pid_ = 0;
    Fd socket_;
    varlink::Frames frames_{varlink::max_request_size};
    EventSource readable_;
    EventSource timer_;
    std::map<pid_t, EventSource> exits_;  // also of those that were killed, and cannot die yet
    Deadline patience_{0ms};
    Deadline crash_pause_{0ms};
};

}  // namespace rdmactl::daemon
