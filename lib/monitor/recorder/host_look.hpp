// A look at all devices, ports and addresses. It runs in a child, so that the recorder goes on
// dating the kernel's events meanwhile, and does not keep the memory that it takes.
#pragma once

#include "base/child.hpp"
#include "health/facts.hpp"

namespace rdmactl::monitor {

class HostLook {
  public:
    // It also brings the ports that have worked up to date.
    static Result<HostLook> begin(const Root& root);

    health::Moment began() const { return began_; }
    int fd() const { return socket_.get(); }  // readable once it is over
    bool is_over() const;
    Result<health::Facts> result();

  private:
    HostLook(Fd socket, Child child, health::Moment began)
        : socket_(std::move(socket)), child_(std::move(child)), began_(began) {}

    Fd socket_;
    Child child_;
    health::Moment began_;
    Deadline deadline_{25s};
};

}  // namespace rdmactl::monitor
