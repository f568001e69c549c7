// Holds each limit to the need, and words the findings.
#pragma once

#include "memlock/profile.hpp"
#include "memlock/services.hpp"

namespace rdmactl::memlock {

class LimitChecker {
  public:
    // With `tolerant`, a limit above the kernel's default is only a warning.
    LimitChecker(Bytes need, bool tolerant) : need_(need), tolerant_(tolerant) {}

    void login(const Logins& logins, const User& user, const Ulimits& profile, bool causes_only);
    void open_files(const Logins& logins, const User& user, const Ulimits& profile);
    void login_paths(const Logins& logins, const User& user, const Root& root);
    void exceptions(const Logins& logins);
    void session(const Process& caller, const Bound& login, bool decides);
    void service(const Service& service);
    void process(const Process& process);
    void misreads(const std::vector<Misread>& misreads);
    void add(Finding finding) { findings_.push_back(std::move(finding)); }
    const Findings& findings() const { return findings_; }
    // Turns the errors from the `first` finding on into warnings.
    void only_warn_from(size_t first);

  private:
    bool is_low(const Bound& bound) const { return bound.bytes < need_; }
    Severity severity(const Bound& bound) const;
    Finding low(const Bound& bound, const std::string& message, Remedy remedy) const;

    Bytes need_;
    bool tolerant_;
    Findings findings_;
    std::vector<Place> reported_;
};

}  // namespace rdmactl::memlock
