// rdma.conf and its drop-ins: the effective values, and edits that keep every other byte.
#pragma once

#include "base/files.hpp"
#include "config/keys.hpp"
#include "finding/finding.hpp"

namespace rdmactl::config {

inline constexpr const char* main_file = "/etc/rdma/rdma.conf";
inline constexpr const char* drop_in_directory = "/etc/rdma/rdma.conf.d";

inline constexpr std::string_view default_source = "default";

struct Setting {
    std::string key;
    std::string value;                   // in its one spelling; empty when unset
    std::string source{default_source};  // or FILE:LINE
    RDMACTL_FIELDS(Setting, key, value, source)

    bool is_given() const { return source != default_source; }
};

// Loading never fails. A bad line changes no value: it leaves a finding, and puts its key in doubt.
// Code that acts on a value must ask is_certain() or valid() first.
class Config {
  public:
    Config();  // the defaults
    // With `edits`, as it would be after them.
    static Config load(const Root& root, const std::map<std::string, std::string>& edits = {});
    void add_file(const std::string& path, const Result<std::string>& content);

    const Findings& findings() const { return findings_; }
    // Code::bad_config unless all of these keys are certain.
    Result<> valid(const std::vector<Key>& keys) const;

    // False if a line or a file that could not be read may have set the key to something else.
    bool is_certain(Key key) const { return !contains(unreadable_keys_, key); }
    // Whether it is not certain, or an unknown key looks like a misspelling of it. For verdicts.
    bool is_in_doubt(Key key) const { return !is_certain(key) || contains(misspelt_keys_, key); }

    // The settings that anyone can read, which are all that an ordinary user is told.
    static Config load_public(const Root& root) { return load(root.for_anyone()); }
    // Whether the value is one that `visible`, from load_public(), does not show.
    bool is_private(Key key, const Config& visible) const { return text(key) != visible.text(key); }

    const Setting& setting(Key key) const;
    const std::string& text(Key key) const { return setting(key).value; }
    bool is_yes(Key key) const { return text(key) == "yes"; }
    bool is_given(Key key) const { return setting(key).is_given(); }
    bool is_no(Key key) const { return text(key) == "no"; }
    Strings list(Key key) const { return split(text(key)); }
    Strings hosts(Key key) const;  // with nodesets expanded
    std::optional<int> number(Key key) const { return parse_int<int>(text(key)); }
    int64_t bytes(Key key) const { return parse_size(text(key)).value_or(unlimited); }
    double seconds(Key key) const { return parse_seconds(text(key)).value_or(0); }

  private:
    // Reports a line or a file that could not be read, and that may have set `keys`; by default
    // any.
    void reject(Finding finding, const std::vector<Key>& keys = {});
    void report(Finding finding);

    std::vector<Setting> settings_;
    Findings findings_;
    std::vector<Key> unreadable_keys_;
    std::vector<Key> misspelt_keys_;

  public:
    // Snapshots have these names.
    static constexpr std::string_view field_names = "settings, findings, uncertain, misspelt";
    auto fields() { return std::tie(settings_, findings_, unreadable_keys_, misspelt_keys_); }
    auto fields() const { return std::tie(settings_, findings_, unreadable_keys_, misspelt_keys_); }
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
// The result includes the `earlier` edits.
Result<Edits> plan_set(const Root& root, Key key, std::string_view value, Edits earlier = {});
Result<Edits> plan_unset(const Root& root, Key key);
Result<> write_edits(const Root& root, const Edits& edits);

inline Result<> set(const Root& root, Key key, std::string_view value) {
    return write_edits(root, TRY(plan_set(root, key, value)));
}

}  // namespace rdmactl::config
