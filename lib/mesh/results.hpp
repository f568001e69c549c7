// The latest outcome for each pair of hosts. A pair that passes takes 16 bytes.
#pragma once

#include <unordered_map>

#include "api/mesh.hpp"
#include "api/probe.hpp"
#include "mesh/schedule.hpp"

namespace rdmactl::mesh {

inline constexpr size_t max_hosts = 16384;
// A pair counts as bad once this many probes in a row have said so.
inline constexpr int probes_to_confirm = 3;

// A failing probe may last until its timeout, so a host that fails this often in a row leaves the
// schedule. Otherwise one blocked host would cost n - 1 timeouts.
inline constexpr int failures_to_set_aside = 8;

struct PortPair {
    std::string from;  // DEVICE/N
    std::string to;
    RDMACTL_FIELDS(PortPair, from, to)
};

// One probe of one host, reduced to what a mesh needs. The figures are of its worst path.
struct Outcome {
    bool ok = false;
    double rtt_us = 0;
    double gbps = 0;
    // The paths that failed while others passed, or else one that was far slower than the best.
    std::vector<PortPair> weak;
    std::optional<Finding> finding;  // the first error, or else the first warning
    RDMACTL_FIELDS(Outcome, ok, rtt_us, gbps, weak, finding)
};

Outcome summarise(const Result<api::ProbeReply>& reply);

// Nothing for zero, and rounded so that a float's 2.1 does not print as 2.0999999046325684.
std::optional<double> figure(double measured);

enum class Verdict : uint8_t { untested, passed, slow, failed };

struct Cell {
    float rtt_us = 0;
    float gbps = 0;
    Verdict verdict = Verdict::untested;
    uint8_t probes = 0;
    uint8_t bad_in_a_row = 0;
    bool downward = false;  // probed from the higher id to the lower
    bool has_failed = false;
    uint8_t weak_from = 0;  // of a pair that passes: 1 + an index into the host's port names
    uint8_t weak_to = 0;

    bool is_bad() const { return verdict == Verdict::slow || verdict == Verdict::failed; }
    bool is_confirmed() const { return bad_in_a_row >= probes_to_confirm; }
    bool recovered() const { return has_failed && verdict == Verdict::passed; }
};

// What is usual in this cluster. Zero where nothing was measured.
struct Baseline {
    double rtt_us = 0;
    double gbps = 0;
    double slow_factor = 0;

    bool is_late(const Cell& cell) const {
        return rtt_us > 0 && cell.rtt_us > slow_factor * rtt_us;
    }
    // A link at half its width or rate must fall below this.
    bool is_narrow(const Cell& cell) const { return cell.gbps > 0 && cell.gbps < 0.6 * gbps; }
};

// A warning that passing probes gave.
struct Remark {
    Pairing first;
    Finding finding;
    uint64_t probes = 0;
    std::map<HostId, uint64_t> by_host;
};

class Results {
  public:
    explicit Results(Strings names);

    int size() const { return static_cast<int>(names_.size()); }
    const std::string& name(HostId host) const { return names_[host]; }
    const Strings& names() const { return names_; }
    Strings names(const std::vector<HostId>& hosts) const;

    void record(Pairing pair, const Outcome& outcome);
    // Takes the baseline from what has been recorded, and judges every pair by it from now on.
    void find_outliers(double slow_factor);
    const Baseline& baseline() const { return baseline_; }

    const Cell& cell(Pairing pair) const { return cells_[index(pair)]; }
    size_t failed_pairs() const { return failures_.size(); }  // now or earlier
    bool has_left(HostId host) const { return set_aside[host] || absent.contains(host); }
    // Why the pair is bad, or why it once failed.
    Finding finding(Pairing pair) const;
    std::vector<PortPair> weak_ports(Pairing pair) const;
    api::MeshPair describe(Pairing pair) const;
    const std::map<Code, Remark>& remarks() const { return remarks_; }

    // Calls visit(pairing, cell) for each tested pair, in the direction of its last probe.
    template <class Visit>
    void for_each(Visit visit) const {
        const Cell* cell = cells_.data();
        for (HostId low = 0; low < size(); ++low)
            for (HostId high = low + 1; high < size(); ++high, ++cell)
                if (cell->verdict != Verdict::untested)
                    visit(cell->downward ? Pairing{high, low} : Pairing{low, high}, *cell);
    }

    // Hosts that never started their part, or that stopped answering.
    std::map<HostId, Finding> absent;
    // Hosts that failed so steadily that their remaining pairs were skipped.
    std::vector<bool> set_aside;
    int rounds = 0;
    int retest_rounds = 0;

  private:
    size_t index(Pairing pair) const;
    uint8_t port_number(HostId host, const std::string& port);
    Finding placed(Finding finding, Pairing pair) const;
    void judge(Cell& cell) const;
    void count_streaks(Pairing pair, bool failed);

    Strings names_;
    std::vector<Cell> cells_;
    std::vector<Strings> ports_;
    std::vector<int> failures_as_caller_;  // in a row
    std::vector<int> failures_as_responder_;
    std::unordered_map<size_t, Outcome> failures_;
    std::map<Code, Remark> remarks_;
    Baseline baseline_;
};

// The sets of hosts that probes have connected.
class Islands {
  public:
    explicit Islands(const Results& results);
    HostId find(HostId host);
    void connect(Pairing pair);

  private:
    std::vector<HostId> parent_;
    std::vector<int> size_;
};

}  // namespace rdmactl::mesh
