#include "health/gather.hpp"

#include "base/debug.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::health {
namespace {

Facts facts_or_unread(const Source& source, Result<Facts> read) {
    if (read) return std::move(*read);
    return {.unread = {{source.name, source.check, source.vital, read.error()}}};
}

Facts read_here(const Source& source, const Facts& known, const Call& call) {
    const DebugTimer timer("the read of " + source.name);
    return facts_or_unread(source, source.read(known, call));
}

Result<Facts> read_in_one_child(const Sources& sources, Facts& known, const Call& call) {
    return varlink::isolate<Facts>("the quick reads", call.deadline.half().within(1s), [&] {
        Facts added;
        for (const auto& source : sources) {
            auto read = read_here(source, known, call);
            known.add(read);  // the child's own copy
            added.add(std::move(read));
        }
        return added;
    });
}

void read_side_by_side(const Sources& sources, Facts& known, const Call& call) {
    std::vector<varlink::Isolated> reads;
    for (const auto& source : sources) {
        const auto deadline = call.deadline.within(source.limit);
        reads.push_back({"the read of " + source.name, deadline, [&, deadline] {
                             return varlink::encode(source.read(known, call.by(deadline.most())));
                         }});
    }
    const auto replies = varlink::isolate(reads);
    for (size_t i = 0; i < sources.size(); ++i)
        known.add(facts_or_unread(sources[i], varlink::result_in<Facts>(replies[i])));
}

}  // namespace

Facts gather(const Sources& sources, const Call& call, Facts known) {
    std::map<Isolation, Sources> by_isolation;
    for (const auto& source : sources) by_isolation[source.isolation].push_back(source);
    gather_here(known, by_isolation[Isolation::none], call);
    if (const auto& quick = by_isolation[Isolation::shared_child]; !quick.empty()) {
        if (auto read = read_in_one_child(quick, known, call))
            known.add(std::move(*read));
        else
            append(by_isolation[Isolation::own_child], quick);
    }
    read_side_by_side(by_isolation[Isolation::own_child], known, call);
    return known;
}

Facts gather_in_stages(const std::vector<Stage>& stages, const Call& call, Facts known) {
    for (const auto& stage : stages) {
        const auto sources = stage(known);
        known = gather(sources, &stage == &stages.back() ? call : call.by(call.deadline.half()),
                       std::move(known));
    }
    return known;
}

void gather_here(Facts& facts, const Sources& sources, const Call& call) {
    for (const auto& source : sources) facts.add(read_here(source, facts, call));
}

}  // namespace rdmactl::health
