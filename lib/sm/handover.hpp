// Keeping the partitions when the master changes. Each opensm applies the partitions.conf of its
// own host, and no packet asks for that file, so they can be compared only by the ports' P_Keys.
#pragma once

#include "mad/fabric.hpp"
#include "sm/instance.hpp"
#include "sm/pkeys.hpp"

namespace rdmactl::sm {

// Compares `file` with the P_Keys of the subnet's ports. The result is that of judge_takeover().
Result<Findings> check_takeover(mad::Fabric& fabric, const mad::SubnetMap& map,
                                const mad::Manager& ours, const config::Partitions& file,
                                Consent consent);

// Fails with Code::partition_config if `heir` is known to have other partitions than our master:
// it runs on this host from another file, or it changed them when it last took over.
Result<> check_heir(const Root& root, const mad::Manager& ours, const mad::Manager& heir);

// False when check_heir() cannot fail for a manager of another host, which saves a search.
bool remembers_an_heir(const Root& root, const std::string& ours);

// The P_Keys from before our master gives way, to compare with those that its heir sets.
class Handover {
  public:
    // Call it while ours is still the master.
    Handover(mad::Fabric& fabric, const mad::SubnetMap& map, mad::Manager ours);

    // Waits for the heir's first sweep, and says what that has changed. An heir with other
    // partitions is an error, and is remembered for check_heir().
    Findings review(const Root& root, Deadline deadline);

  private:
    mad::Fabric& fabric_;
    mad::Topology topology_;
    mad::Manager ours_;
    PortPkeys before_;
    bool has_read_all_ = false;
};

}  // namespace rdmactl::sm
