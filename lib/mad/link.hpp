// The width and speed of a link, and the best that its two ends allow.
#pragma once

#include "finding/finding.hpp"
#include "mad/smp.hpp"

namespace rdmactl::mad {

RDMACTL_ENUM(Speed, sdr, ddr, qdr, fdr10, fdr, edr, hdr, ndr, xdr)

struct LinkMode {
    int lanes = 0;
    Speed speed = Speed::sdr;
    RDMACTL_FIELDS(LinkMode, lanes, speed)

    double gbps() const;       // as sysfs gives it
    std::string text() const;  // "4X EDR"
    auto operator<=>(const LinkMode&) const = default;
};

// The widths and speeds that a port allows, as PortInfo's masks. Bit N of `speeds` is Speed N.
struct LinkModes {
    uint32_t widths = 0;
    uint32_t speeds = 0;
    RDMACTL_FIELDS(LinkModes, widths, speeds)

    LinkMode best() const;
    LinkModes operator&(LinkModes other) const {
        return {widths & other.widths, speeds & other.speeds};
    }
};

struct Link {
    LinkMode active;
    LinkMode possible;
    RDMACTL_FIELDS(Link, active, possible)

    // QDR and FDR10 have the same rate, and differ in their line code.
    bool is_slow() const {
        return std::pair(active.gbps(), active.speed) < std::pair(possible.gbps(), possible.speed);
    }
};

// What a scan knows of the links that have the same two models of hardware at their ends.
struct LikeLinks {
    LinkMode usual;  // of more than half of them; it has no lanes if there is no such mode
    bool between_switches = false;
};

struct SlowLink {
    Severity severity = Severity::warning;
    bool is_below_usual = false;  // and not only below what both ends enable
};

// Nothing if the link is fast enough. A host that sees only its own link has no `like`.
std::optional<SlowLink> judge_rate(const Link& link, const std::optional<LikeLinks>& like = {});

// One end of a cable.
struct LinkEnd {
    Payload port_info{};
    Payload management_port{};  // the PortInfo with its capabilities: on a switch, that of port 0

    LinkMode active() const;
    LinkModes enabled() const;
    LinkModes supported() const;
};

// FDR10 is Mellanox's own, and PortInfo shows it as QDR. This is the query that tells them apart,
// for the devices that know it.
std::optional<Smp> fdr10_query(uint32_t device_id, const Route& route, int port);
// Takes its answer.
void apply_fdr10(const Payload& answer, LinkMode& active, LinkModes& enabled);

Link link_between(const LinkEnd& local, const LinkEnd& remote);

}  // namespace rdmactl::mad
