#include "cluster/history/job.hpp"

#include "cluster/launch/targets.hpp"

namespace rdmactl::cluster {

std::optional<JobRun> parse_job_runs(std::string_view lines, int64_t now) {
    std::optional<JobRun> all;
    Strings nodesets;
    for (const auto line : lines_of(lines)) {
        const auto fields = split(trim(line), "|");
        const auto began = fields.size() == 3 ? parse_int<int64_t>(fields[0]) : std::nullopt;
        // One that waits has no nodes, or "None assigned", and perhaps a forecast of its start.
        if (!began || *began < 0 || *began > now || mentions(fields[2], " ")) continue;
        // One that runs has its time limit as its end.
        auto ended = parse_int<int64_t>(fields[1]);
        if (ended > now || ended < began) ended.reset();
        if (!all) all = {"", *began, ended};
        all->began = std::min(all->began, *began);
        all->ended = all->ended && ended ? std::max(all->ended, ended) : std::nullopt;
        add_new(nodesets, fields[2]);
    }
    if (all) all->nodeset = join(nodesets, ",");
    return all;
}

Result<JobRun> find_job(const std::string& id) {
    Error why{Code::not_found, "it has not run"};
    for (const Strings& argv :
         {Strings{"sacct", "--jobs=" + id, "--allocations", "--duplicates", "--noheader",
                  "--parsable2", "--format=Start,End,NodeList"},
          Strings{"squeue", "--jobs=" + id, "--states=all", "--noheader", "--format=%S|%e|%N"}}) {
        const auto lines = query({argv, {"SLURM_TIME_FORMAT=%s"}}, Code::not_found);
        if (auto run = parse_job_runs(lines.value_or(""), time(nullptr))) return std::move(*run);
        why = lines ? Error{Code::not_found, "it has not run"} : lines.error();
    }
    return Failure(why);
}

Result<std::string> parse_job_id(std::string_view text) {
    const auto id = trim(text).substr(0, trim(text).find('.'));
    const auto parts = split(id, "_+");
    const auto is_number = [](auto& part) { return parse_int<uint32_t>(part).has_value(); };
    if (!parts.empty() && parts.size() <= 2 && std::ranges::all_of(parts, is_number) &&
        join(parts, "_").size() == id.size())
        return std::string(id);
    return fail(Code::usage, strf("'{}' is not the id of a job", text));
}

}  // namespace rdmactl::cluster
