// The part of shell syntax that rdma.conf uses. Nothing is expanded and nothing is executed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rdmactl::config {

struct Assignment {
    int line = 0;
    std::string key;  // as written; empty when the line is no assignment at all
    std::string value;
    // Where the value stands in the text, quotes included, so that it alone can be replaced.
    size_t begin = 0;
    size_t end = 0;
    std::string problem;
};

std::vector<Assignment> parse_assignments(std::string_view text);

}  // namespace rdmactl::config
