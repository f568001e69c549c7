// The three answers. A host is healthy only if all that was asked about could be read.
#pragma once

#include "health/facts.hpp"

namespace rdmactl::health {

struct Assessment {
    Findings findings;  // as evaluate() gives them
    // The errors among them that rest on what was read. Left out are those of a source that failed,
    // and those that a setting which cannot be read might excuse.
    Findings proven;
    bool complete = true;  // every source, and every setting that a rule needs, was read

    Verdict verdict() const {
        if (!proven.empty()) return Verdict::unhealthy;
        return complete && !has_error(findings) ? Verdict::healthy : Verdict::undecided;
    }
};

Assessment assess(const Facts& facts);

// The sources that failed, and what the others could not find out.
std::vector<Unread> all_unread(const Facts& facts);

// The keys of rdma.conf that the check's rules need, and that a bad line or file may hide.
Strings doubtful_keys(const Facts& facts, Check check);

}  // namespace rdmactl::health
