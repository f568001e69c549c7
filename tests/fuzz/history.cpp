// The same bytes as a time, as Slurm's answer, as the remembered ports and as lines of the record.

#include <cstdlib>

#include "base/times.hpp"
#include "cluster/history/job.hpp"
#include "fuzzed_tree.hpp"
#include "health/worked.hpp"
#include "monitor/record/record.hpp"
#include "monitor/record/search.hpp"

using namespace rdmactl;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    constexpr int64_t now = 1'800'000'000;
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    if (parse_time(text, now).value_or(0) < 0) std::abort();
    if (const auto run = cluster::parse_job_runs(text, now); run && run->began > now) std::abort();
    if (cluster::parse_job_id(text).value_or("1").starts_with('-')) std::abort();

    static const FuzzedTree files{health::worked_file};
    const auto root = files.with(text);
    health::load_worked_ports(root, {});

    constexpr size_t slots = 4;
    std::string record;
    for (const auto line : lines_of(text))
        if (record.size() < slots * monitor::slot_size)
            record += strf("{:2047}\n", line.substr(0, monitor::slot_size - 1));
    if (!root.replace(monitor::record_file, record) || !root.remove(monitor::spill_file))
        std::abort();
    std::ignore = monitor::get_history({.since = 0, .limit = 2}, {.root = root});
    std::ignore = monitor::Record(root, slots * monitor::slot_size)
                      .put({.id = 1, .began = now, .port = std::string(text)});
    std::ignore = monitor::get_history({.port = "mlx5_0", .job = "42"}, {.root = root});
    return 0;
}
