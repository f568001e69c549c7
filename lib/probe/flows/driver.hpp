// Runs a path's flows on a real socket, device and clock.
#pragma once

#include "probe/client/control.hpp"
#include "probe/client/traffic.hpp"
#include "probe/flows/exchange.hpp"
#include "probe/flows/locate.hpp"

namespace rdmactl::probe {

class FlowDriver {
  public:
    // `spec` and `path` are those of the trial's first queue pair.
    FlowDriver(ControlConnection& control, const Pairing& pairing, EndpointSpec spec, QpPath path,
               uint64_t token, bool traces_all)
        : control_(control),
          pairing_(pairing),
          spec_(std::move(spec)),
          path_(std::move(path)),
          token_(token),
          traces_all_(traces_all) {}

    // Tries each flow briefly until `stop`. If some look bad it goes on until `deadline`, tries
    // them again and traces them. A fault of all flows is left for the trial to name.
    FlowResult examine(const std::vector<uint32_t>& labels, bool first_has_stalled,
                       Duration silence, Deadline stop, Deadline deadline);

    // Gb/s, over one connection for each label. If some of those are dead it only takes them out of
    // `labels`, and sends no stream.
    Result<double> stream(std::vector<uint32_t>& labels, Stream& stream, Traffic& traffic,
                          Duration time, Deadline deadline);

    bool is_pinned() const {
        return pairing_.local.port.pins_flows && pairing_.peer.port.pins_flows;
    }

  private:
    Result<std::unique_ptr<FlowSet>> open(const FlowsRequest& request, Deadline deadline);
    Result<std::vector<uint32_t>> greet(FlowSet& set, FlowsRequest request, Traffic& traffic);
    FlowResult judge(const Screening& screening, Deadline deadline);
    std::array<std::vector<Trace>, 2> trace_both_ways(TraceRequest request, Deadline deadline);
    void close(std::unique_ptr<FlowSet> set);

    ControlConnection& control_;
    const Pairing& pairing_;
    const EndpointSpec spec_;
    const QpPath path_;
    const uint64_t token_;
    const bool traces_all_;
};

}  // namespace rdmactl::probe
