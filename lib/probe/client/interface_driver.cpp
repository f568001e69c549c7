#include "probe/client/interface_driver.hpp"

#include "base/debug.hpp"
#include "probe/protocol/icmp.hpp"
#include "probe/verbs/scheduling.hpp"

namespace rdmactl::probe {
namespace {

using api::InterfaceStep;

// A call that was cut short leaves ibacm's answer in the one socket that librdmacm has for this
// process, where the next call would take it for its own.
bool ibacm_owes_an_answer = false;

bool runs_ibacm() {
    return Root{}.exists("/run/ibacm-unix.sock");
}

// Whether the routes take the interface for its own address, but not for a program that names none.
bool needs_source(const Side& from, const host::Ip& to) {
    const auto& own = from.address;
    if (own.ip() == to || to.is_link_local() || host::route_interface({}, to) == own.netdev)
        return false;
    const bool is_in_vrf = !from.interface().master.empty();
    return is_in_vrf || host::route_interface(own.ip(), to) == own.netdev;
}

// A program would load a module that is merely absent, and would accept whichever device it got.
void note_obstacles(api::InterfacePath& path, Findings findings) {
    for (auto& finding : findings)
        if (finding.is_error() && finding.code != Code::module_not_loaded)
            path.findings.push_back(std::move(finding));
        else
            path.untried = (finding.where == Where::peer ? "at the peer, " : "") + finding.message;
    if (findings.empty()) path.untried = "the peer's responder does not listen there";
}

void leave_unproved(api::InterfacePath& path, std::string why, Remedy remedy) {
    path.findings.push_back(
        warning_finding(Code::unknown, strf("rdma_cm was not proved on {}: {}", path.netdev, why),
                        std::move(remedy)));
    path.untried = std::move(why);
}

}  // namespace

api::InterfacePath InterfaceDriver::run(const InterfacePlan& plan) {
    auto path = plan.path;
    if (!plan.is_to_be_tried() || control_.failure) return path;
    if (ibacm_owes_an_answer) {
        leave_unproved(path, "ibacm still owes an earlier answer", "Mend that first.");
        return path;
    }
    const DebugTimer timer(
        strf("rdma_cm from {} to {}", plan.local.address.text, plan.peer.address.text));
    const QueueWatch queues;
    const InterfaceAttempt fresh{.local = plan.local,
                                 .peer = plan.peer,
                                 .needs_source = needs_source(plan.local, plan.peer.address.ip())};
    auto attempt = fresh;
    if (!attempt_once(attempt, path)) return path;
    if (needs_another_try(attempt)) {
        attempt = fresh;
        if (!attempt_once(attempt, path)) return path;
        may_try_again_ = attempt.failure.empty();
    }
    if (attempt.failure.empty() && plan.local.port.transport == host::Transport::infiniband &&
        plan.local.address.text != plan.peer.address.text)
        try_ip(attempt);

    const bool has_failed = !attempt.failure.empty() || attempt.ip_has_failed();
    path.step = has_failed ? attempt.step : InterfaceStep::proved;
    path.needs_source = attempt.needs_source;
    path.lacks_ping = attempt.ping == Answer::not_asked && attempt.tcp == Answer::came;
    if (has_failed && (deadline_.passed() || is_starved())) {
        leave_unproved(path, deadline_.passed() ? "the time ran out" : "this host is overloaded",
                       "Try again with a longer --timeout.");
        return path;
    }
    if (has_failed || attempt.needs_source)
        investigate(attempt.local.port, plan.local.address, plan.peer.address.ip(), attempt.here,
                    queues);
    if (has_failed && peer_examines_)
        attempt.there =
            control_.ask({.verb = ControlOp::examine, .caller = plan.local.address.text})
                .value_or(ControlReply{})
                .evidence.value_or(Evidence{});
    if (path.step == InterfaceStep::neighbour && !attempt.needs_source &&
        attempt.here.unbound_by != plan.local.address.netdev)
        path.step = InterfaceStep::route;
    // A program connects, but by another rail, which proves nothing of this one.
    if (const auto route = host::find_route({}, plan.peer.address.ip());
        !has_failed && !attempt.needs_source && route && !route->is_local &&
        !plan.peer.address.ip().is_link_local() && route->netdev != plan.local.address.netdev) {
        path.step = InterfaceStep::route;
        path.untried = "the route leaves by " + route->netdev;
    }
    append(path.findings, diagnose(attempt));
    return path;
}

bool InterfaceDriver::needs_another_try(const InterfaceAttempt& attempt) const {
    if (!peer_examines_ || !may_try_again_ || attempt.waited_for_ibacm ||
        deadline_.left() < 2 * silence_)
        return false;
    // ibacm answers early if another program's request for that address is about to run out.
    if (attempt.failure.empty())
        return attempt.local.port.transport == host::Transport::infiniband &&
               attempt.resolution > 20ms && runs_ibacm();
    // rdma_cm waits seconds before it sends a lost packet again, and a host may have been stalled.
    return was_silent_ && attempt.step >= InterfaceStep::connect;
}

bool InterfaceDriver::attempt_once(InterfaceAttempt& attempt, api::InterfacePath& path) {
    const auto& [port, address] = attempt.local;
    auto cm = attempt.needs_source || address.ip().is_link_local()
                  ? CmConnection::bind(port, address)
                  : CmConnection::open();
    if (!cm) {
        note_obstacles(path, explain(cm.error(), port.device));
        return false;
    }
    const auto reply =
        control_.ask({.verb = ControlOp::listen, .address = attempt.peer.address.text});
    if (!reply) {
        leave_unproved(path, "the peer's responder did not say where it listens",
                       "Run `rdmactl doctor` on the peer.");
        return false;
    }
    if (!reply->opened) {
        note_obstacles(path, at_peer(reply->findings));
        return false;
    }
    peer_examines_ = reply->opened->echoes;
    const auto taken = take_steps(*cm, *reply->opened, attempt);
    was_silent_ = !taken && taken.error().number == ETIMEDOUT;
    if (taken) return true;
    if (attempt.step == InterfaceStep::connect && !cm->has_queue_pair()) {
        note_obstacles(path, explain(taken.error(), port.device));
        return false;
    }
    attempt.failure = taken.error().message;
    attempt.was_rejected = taken.error().number == ECONNREFUSED;
    return true;
}

Result<> InterfaceDriver::take_steps(CmConnection& cm, const OpenReply& listener,
                                     InterfaceAttempt& attempt) {
    const auto to =
        attempt.peer.address.ip().with_port(listener.cm_port, attempt.local.address.netdev);
    const auto began = deadline_.left();
    const auto resolved = cm.resolve_address(to, tclass_, deadline_.within(neighbour_timeout));
    attempt.step =
        !resolved && contains(std::array{ETIMEDOUT, EHOSTUNREACH, ENETUNREACH, EINVAL, EACCES},
                              resolved.error().number)
            ? InterfaceStep::neighbour
            : InterfaceStep::resolve;
    TRY(resolved);

    const Deadline patience(slow_resolution);
    const auto routed =
        cm.resolve_route(slow_resolution, deadline_.within(slow_resolution + silence_));
    // The kernel's part never blocks the call, and takes its whole time if it fails.
    attempt.waited_for_ibacm = routed && patience.passed() && runs_ibacm();
    ibacm_owes_an_answer = attempt.waited_for_ibacm;
    attempt.resolution = began - deadline_.left();
    TRY(routed);

    attempt.step = InterfaceStep::connect;
    TRY(cm.connect(TRY(cm.create_queue_pair()), token_, deadline_.within(silence_)));
    TRY(cm.established(deadline_.within(silence_)));

    attempt.step = InterfaceStep::send;
    // iWARP has sent data both ways to connect, and Soft-iWARP may overlook a prompt message.
    if (!listener.echoes || attempt.peer.port.transport == host::Transport::iwarp) return {};
    TRY(cm.send());
    return cm.receive(deadline_.within(silence_));
}

void InterfaceDriver::try_ip(InterfaceAttempt& attempt) const {
    const auto& own = attempt.local.address;
    const auto to = attempt.peer.address.ip();
    const auto pinged =
        ping(to, attempt.needs_source ? own.netdev : "", deadline_.within(silence_));
    if (pinged || pinged.error().code != Code::not_permitted)
        attempt.ping = pinged ? Answer::came : Answer::missing;
    if (pinged) return;
    attempt.tcp = knock(own.ip().with_port(0, own.netdev), to.with_port(control_.port, own.netdev),
                        own.netdev, deadline_.within(silence_))
                      ? Answer::came
                      : Answer::missing;
}

}  // namespace rdmactl::probe
