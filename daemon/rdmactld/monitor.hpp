// Keeps the monitor's turns coming. The turns themselves run in workers.
#pragma once

#include "daemon/rdmactld/workers.hpp"

namespace rdmactl::daemon {

class Monitor {
  public:
    Monitor(sd_event* loop, Workers& workers);
    Monitor(const Monitor&) = delete;
    Monitor& operator=(const Monitor&) = delete;
    ~Monitor();

  private:
    void watch_files();
    void on_file_changed();
    void schedule(Duration delay);
    void begin_turn();
    void end_turn(const Result<Duration>& wait);

    sd_event* loop_;
    Workers& workers_;
    Fd inotify_;
    EventSource changes_;
    EventSource timer_;
    std::optional<Workers::Ticket> turn_;
    bool files_changed_ = false;  // since the last turn began
    std::optional<Code> last_failure_;
};

}  // namespace rdmactl::daemon
