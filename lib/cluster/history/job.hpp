// Where and when a job of Slurm ran.
#pragma once

#include "base/text.hpp"

namespace rdmactl::cluster {

struct JobRun {
    std::string nodeset;
    int64_t began = 0;
    std::optional<int64_t> ended;  // absent while it runs
};

// From lines of "START|END|NODES". A job that was requeued has several, and this spans them all.
std::optional<JobRun> parse_job_runs(std::string_view lines, int64_t now);

// From the accounting, or else from the controller, which forgets a job minutes after its end.
Result<JobRun> find_job(const std::string& id);

// "42", "42_7" or "42+1". It drops the step of "42.0".
Result<std::string> parse_job_id(std::string_view text);

}  // namespace rdmactl::cluster
