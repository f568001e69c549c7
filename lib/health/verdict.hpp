// The three answers. A host is healthy only if all that was asked about could be read.
#pragma once

#include "health/rules.hpp"

namespace rdmactl::health {

struct Assessment {
    // All that the rules have found, and a finding for each thing that could not be read.
    std::vector<Graded> graded;
    // The same with each cause listed once: errors first, and among them the most fundamental.
    Findings findings;
    // The errors among those that rest on what was read. Left out are those of a source that
    // failed, and those that a setting which cannot be read might excuse.
    std::vector<Graded> proven;
    bool complete = true;  // nothing is unread, and no finding leaves a question open

    Verdict verdict() const;
    // The findings of one check, errors first.
    Findings of(Check check) const;
    // The proven errors that are this host's own, and make it unfit for jobs.
    std::vector<Graded> draining() const;
};

Assessment assess(const Facts& facts);

inline Findings evaluate(const Facts& facts) {
    return assess(facts).findings;
}

// The keys of rdma.conf that the check's rules need, and that a bad line or file may hide.
Strings doubtful_keys(const Facts& facts, Check check);

}  // namespace rdmactl::health
