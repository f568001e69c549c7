// rdma.conf and its drop-ins: the effective values, and edits that keep every other byte.
#pragma once

#include "base/files.hpp"
#include "config/keys.hpp"
#include "finding/finding.hpp"

namespace rdmactl::config {

inline constexpr const char* main_file = "/etc/rdma/rdma.conf";
inline constexpr const char* drop_in_directory = "/etc/rdma/rdma.conf.d";

struct Setting {
    std::string key;
    std::string value;   // in its one spelling; empty when unset
    std::string source;  // FILE:LINE, or "default"
    RDMACTL_FIELDS(Setting, key, value, source)
};

// Loading never fails. A bad line leaves a finding and changes no value, and costs only the feature
// of its key: whatever acts on a value asks first whether it is certain.
class Config {
  public:
    Config();  // the defaults
    // With `edits`, as it would be after them.
    static Config load(const Root& root, const std::map<std::string, std::string>& edits = {});
    void add_file(const std::string& path, const Result<std::string>& content);
    // After it has been read from JSON, which a release with other keys may have written.
    void align_keys();

    const Findings& findings() const { return findings_; }
    // Code::bad_config unless all of these keys are certain.
    Result<> valid(const std::vector<Key>& keys) const;

    // False if a line or a file that could not be read may have set the key to something else.
    bool is_certain(Key key) const { return !contains(uncertain_, key); }

    // For a verdict, which must also allow for a key that is misspelt.
    bool is_in_doubt(Key key) const { return !is_certain(key) || contains(misspelt_, key); }

    // The settings that anyone can read, which are all that an ordinary user is told.
    static Config load_public(const Root& root) { return load(root.for_anyone()); }
    // Whether the value is one that `visible`, from load_public(), does not show.
    bool is_private(Key key, const Config& visible) const { return text(key) != visible.text(key); }

    const Setting& setting(Key key) const { return settings_[static_cast<size_t>(key)]; }
    const std::string& text(Key key) const { return setting(key).value; }
    bool is_yes(Key key) const { return text(key) == "yes"; }
    bool is_given(Key key) const { return setting(key).source != "default"; }
    bool is_no(Key key) const { return text(key) == "no"; }
    Strings list(Key key) const { return split(text(key)); }
    Strings hosts(Key key) const;  // with nodesets expanded
    std::optional<int> number(Key key) const { return parse_int<int>(text(key)); }
    int64_t bytes(Key key) const { return parse_size(text(key)).value_or(unlimited); }
    double seconds(Key key) const { return parse_seconds(text(key)).value_or(0); }

  private:
    // The trouble may hide any of the keys; by default all.
    void reject(Finding finding, const std::vector<Key>& keys = {});
    void report(Finding finding);

    std::vector<Setting> settings_;
    Findings findings_;
    std::vector<Key> uncertain_;
    std::vector<Key> misspelt_;

  public:
    RDMACTL_FIELDS(Config, settings_, findings_, uncertain_, misspelt_)
};

// Whether every user may read rdma.conf and all its drop-ins.
bool is_public(const Root& root);

// `text` with the last assignment to the key rewritten, or with one appended.
std::string with_value(std::string_view text, Key key, std::string_view value);

// `text` without any assignment to the key.
std::string without_key(std::string_view text, Key key);

// New contents by path, of only those files that would change.
using Edits = std::map<std::string, std::string>;

// Checks the value, and puts it in the file that decides the key. An empty value is the default.
Result<Edits> plan_set(const Root& root, Key key, std::string_view value);
Result<Edits> plan_unset(const Root& root, Key key);
Result<> write_edits(const Root& root, const Edits& edits);

inline Result<> set(const Root& root, Key key, std::string_view value) {
    return write_edits(root, TRY(plan_set(root, key, value)));
}

}  // namespace rdmactl::config
