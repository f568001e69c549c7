#include "health/collect.hpp"

#include "api/client.hpp"
#include "api/status.hpp"
#include "base/debug.hpp"
#include "health/profile.hpp"
#include "health/sources.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::health {
namespace {

void merge(Facts& facts, const Source& source, Result<Facts> read) {
    if (!read)
        return facts.unread.push_back({source.name, source.check, source.vital, read.error()});
    facts.add(std::move(*read));
}

// On a well host these answer at once, and a child for each would take longer than the reading.
Result<Facts> read_in_one_child(const Facts& known, const Sources& more, const Call& call) {
    const auto deadline = Deadline(call.deadline.left() / 8).within(1s);
    return varlink::isolate<Facts>("the quick reads", deadline, [&]() -> Result<Facts> {
        Facts facts{.config = known.config};
        collect_here(facts, {modules_source(), hardware_source(), counters_source()}, call);
        for (const auto& source : more)
            if (source.quick) collect_here(facts, {source}, call);
        facts.config.reset();
        return facts;
    });
}

}  // namespace

void collect(Facts& facts, const Sources& sources, const Call& call) {
    std::vector<varlink::Isolated> reads;
    for (const auto& source : sources) {
        const auto deadline = call.deadline.within(source.limit);
        reads.push_back({"the read of " + source.name, deadline, [&, deadline] {
                             auto own = call;
                             own.deadline = Deadline(deadline.left() * 7 / 8);
                             return varlink::encode(source.read(facts, own));
                         }});
    }
    const auto replies = varlink::isolate(reads);
    for (size_t i = 0; i < sources.size(); ++i)
        merge(facts, sources[i], varlink::result_in<Facts>(replies[i]));
}

void collect_here(Facts& facts, const Sources& sources, const Call& call) {
    for (const auto& source : sources) {
        const DebugTimer timer("the read of " + source.name);
        merge(facts, source, source.read(facts, call));
    }
}

Facts observe(const Call& call, Sources more) {
    Facts facts;
    collect_here(facts, {config_source()}, call);
    if (auto read = read_in_one_child(facts, more, call)) {
        facts.add(std::move(*read));
        std::erase_if(more, std::mem_fn(&Source::quick));
    } else {
        // One of them hangs or crashes, and must not take the others with it.
        auto first = call;
        first.deadline = Deadline(call.deadline.left() / 2);
        collect(facts, {modules_source(), hardware_source()}, first);
    }
    append(more, port_sources(facts));
    // With all that a baseline holds, so that every view finds the same drift.
    if (call.root.exists(baseline_file)) {
        collect_here(facts, {baseline_source()}, call);
        append(more, setup_sources());
    }
    if (is_responder_idle(call.root)) more.push_back(responder_unit_source());
    collect(facts, more, call);
    // Last, because `stop` says that it is stopping before it takes any device away.
    collect_here(facts, {service_source()}, call);
    return facts;
}

Result<Facts> ask_daemon(Deadline deadline) {
    // One that is stopped, or that waits for systemd to start it, must not use up all the time.
    const auto greeting = deadline.within(std::min<Duration>(deadline.left() / 2, 4s));
    auto daemon = TRY(api::Client::connect(greeting));
    TRY(daemon.ping(greeting));
    const auto reply =
        TRY(daemon.call(api::get_facts, {to_seconds(deadline.left() * 7 / 8)}, {}, deadline));
    if (reply.format != facts_format) return fail(Code::protocol, "rdmactld is of another release");
    return from_json<Facts>(reply.facts.text);
}

Facts ask_daemon_or_observe(const Call& call) {
    if (call.privileged) return observe(call);
    auto facts = ask_daemon(Deadline(call.deadline.left() * 3 / 4));
    const auto own_namespace = call.root.link("/proc/self/ns/net");
    if (facts && (!facts->hardware || facts->hardware->network_namespace == own_namespace))
        return std::move(*facts);
    return observe(call);
}

}  // namespace rdmactl::health
