// Rewrites text word by word. A word stays only if it is known to be harmless, and any other gets a
// stand-in, which is the same wherever the word occurs.
#pragma once

#include <set>

#include "views/snapshot/scrambler.hpp"

namespace rdmactl::snapshot {

// The words of rdmactl's own messages, paths and codes, in lower case. The build collects them.
std::string_view vocabulary();

class Redactor {
  public:
    Redactor();

    // These are replaced even if they are common words, or a part of a device's name.
    void add_host(const std::string& name);
    void add_user(const std::string& name);
    // The name of a device, an interface or a driver. It stays, and so do patterns that match it.
    void add_device(std::string_view name);

    std::string rewrite(std::string_view text);
    // For the words of a driver, which are harmless but for names and addresses.
    std::string rewrite_known(std::string_view text);

  private:
    const std::string& stand_in_for(std::string_view word, std::string_view kind);
    void add_name(const std::string& name, std::string_view kind);
    std::optional<Substitution> name_at(std::string_view text) const;
    std::string rewrite_word(std::string_view word);
    bool matches_device(std::string_view word);

    std::set<std::string, std::less<>> vocabulary_;
    std::set<std::string, std::less<>> devices_;
    std::set<std::string, std::less<>> names_;
    std::set<size_t, std::greater<>> name_sizes_;
    std::map<std::string, std::string, std::less<>> stand_ins_;
    std::map<std::string_view, int> counts_;
    Scrambler scrambler_;
};

// Whether a Redactor has put something into the text.
bool holds_stand_in(std::string_view text);

}  // namespace rdmactl::snapshot
