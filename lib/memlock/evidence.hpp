// Notes each limit that is below the need, and what causes it. lib/health grades these notes.
#pragma once

#include "health/facts.hpp"
#include "memlock/profile.hpp"
#include "memlock/services.hpp"

namespace rdmactl::memlock {

using health::LimitReach;

class EvidenceList {
  public:
    explicit EvidenceList(Bytes need) : need_(need) {}

    void login(const Logins& logins, const User& user, const Ulimits& profile, LimitReach reach);
    void open_files(const Logins& logins, const User& user, const Ulimits& profile);
    void login_paths(const Logins& logins, const User& user, const Root& root);
    void exceptions(const Logins& logins);
    void session(const Process& caller, const Bound& login);
    void service(const Service& service);
    void process(const Process& process);
    void misreads(const std::vector<Misread>& misreads);
    // For a flaw that is not known to lower the limit.
    void remark(Error cause) { all_.push_back({std::move(cause)}); }

    const std::vector<health::LimitEvidence>& all() const { return all_; }

  private:
    bool is_low(const Bound& bound) const { return bound.bytes < need_; }
    void shortfall(Error cause, const Bound& bound, LimitReach reach);
    void low(std::string message, const Bound& bound, LimitReach reach, Remedy remedy);
    void few_open_files(const std::string& who, Bytes count, Remedy remedy);

    Bytes need_;
    std::vector<health::LimitEvidence> all_;
    std::vector<Place> noted_lines_;
    bool has_noted_open_files_ = false;
};

}  // namespace rdmactl::memlock
