// The kernel's announcements of links and addresses.
#pragma once

#include "base/handle.hpp"
#include "base/text.hpp"

namespace rdmactl::monitor {

struct LinkEvent {
    std::string netdev;  // empty if it cannot be told
    std::string parent;
    std::optional<bool> carrier;  // absent for news of an address
    std::optional<uint64_t> lost_carriers;
    bool has_left = false;  // it was deleted, or has moved to another network namespace
};

class LinkEvents {
  public:
    LinkEvents();

    int fd() const { return socket_.get(); }
    // Those that wait, without blocking. If the kernel had to drop some, one has no `netdev`.
    std::vector<LinkEvent> take() const;

  private:
    Fd socket_;
};

}  // namespace rdmactl::monitor
