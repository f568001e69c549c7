#include "config/partitions.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/text_file.hpp"

namespace rdmactl::config {
namespace {

constexpr size_t opensm_line_size = 4094;
constexpr size_t max_partition_warnings = 20;
// A carriage return is not among them.
constexpr std::string_view blanks = " \t\n";

// NAME or NAME=VALUE.
struct Token {
    std::string name;
    std::optional<std::string> value;

    explicit Token(std::string_view text) : name(trim(text.substr(0, text.find('=')), blanks)) {
        if (mentions(text, "=")) value = trim(text.substr(text.find('=') + 1), blanks);
    }
};

// opensm takes any start of a keyword for it, even an empty one.
bool abbreviates(std::string_view word, std::string_view keyword) {
    return keyword.starts_with(word);
}

std::optional<uint64_t> c_number(const std::string& text) {
    char* end = nullptr;
    const auto number = std::strtoull(text.c_str(), &end, 0);
    return end == text.c_str() || *end != '\0' ? std::nullopt : std::optional(number);
}

std::optional<Membership> membership_in(std::string_view word) {
    for (const auto membership : {Membership::full, Membership::both, Membership::limited})
        if (abbreviates(word, name_of(membership))) return membership;
    return std::nullopt;
}

// Takes the text up to the separator, and the separator, off `rest`.
std::string_view take_until(char separator, std::optional<std::string_view>& rest) {
    const auto end = rest->find(separator);
    const auto taken = rest->substr(0, end);
    rest = end == std::string_view::npos ? std::nullopt : std::optional(rest->substr(end + 1));
    return taken;
}

Failure no_isolation(const std::string& problem, Remedy remedy) {
    return fail(Code::partition_config,
                problem + "; opensm would drop every partition, and let all ports reach each other",
                std::move(remedy));
}

// Something on a line that an editor does not show, and that opensm takes for part of a word.
struct InvisibleText {
    std::string_view what;
    std::string_view sed_script;  // that removes it

    static std::optional<InvisibleText> on(std::string_view line) {
        // opensm takes what follows a lone CR for the same line, so this matters even in a comment.
        if (mentions(trim(line), "\r")) return InvisibleText{"ends with CR alone", R"(s/\r/\n/g)"};
        const auto text = line.substr(0, line.find('#'));
        if (text.starts_with(byte_order_mark))
            return InvisibleText{"starts with a byte order mark", R"(s/^\xef\xbb\xbf//)"};
        if (mentions(text, no_break_space))
            return InvisibleText{"has a no-break space", R"(s/\xc2\xa0/ /g)"};
        if (text.ends_with('\r')) return InvisibleText{"ends with CRLF", R"(s/\r$//)"};
        return std::nullopt;
    }

    Remedy remedy(const std::string& path) const {
        return persistent_fix(strf("sed -i '{}' {}", sed_script, shell_quote(path)));
    }
};

class PartitionsParser {
  public:
    explicit PartitionsParser(const std::string& path) {
        file_.path = path;
        file_.partitions = {{"Default",
                             default_pkey,
                             {{MemberKind::all}, {MemberKind::manager, 0, Membership::full}}}};
    }

    Result<Partitions> parse(std::string_view text) && {
        auto parsed = parse_lines(text);
        // opensm reads a line only up to a NUL byte, and may accept what is left.
        if (const auto is_text = check_is_text(text); !parsed && !is_text)
            return no_isolation(strf("{} {}", file_.path, is_text.error().message),
                                is_text.error().remedy);
        TRY(std::move(parsed));
        return std::move(file_);
    }

  private:
    Result<> parse_lines(std::string_view text) {
        for (const auto whole : lines_of(text)) {
            ++line_;
            line_text_ = whole;
            invisible_ = InvisibleText::on(whole);
            for (size_t at = 0; at < whole.size(); at += opensm_line_size) {
                const auto piece = whole.substr(at, opensm_line_size);
                TRY(parse_line(piece.substr(0, piece.find_first_of(std::string_view("#\0", 2)))));
            }
            // Even in a name it matters, for a rule without a P_Key finds its partition by name.
            if (invisible_)
                add_warning(
                    strf("the line {}, which opensm takes for part of a word", invisible_->what),
                    invisible_->remedy(file_.path));
        }
        if (rule_line_ != 0) return {};
        if (invisible_) return reject({});
        return no_isolation(file_.path + " defines no partition",
                            "Define one, or remove the file if there should be none.");
    }

    Result<> parse_line(std::string_view line) {
        for (std::optional rest = line; rest && !trim(*rest, blanks).empty();) {
            std::optional items = take_until(';', rest);
            const bool ends_rule = rest.has_value();
            if (trim(*items, blanks).empty())
                return reject("a ';' must follow a port on the same line, or opensm reads past it");
            if (!rule_) {
                const auto header = take_until(':', items);
                if (!items)
                    return reject(strf("'{}' does not start a partition, as NAME=P_KEY: does",
                                       shown(header)));
                TRY(parse_header(header));
            }
            TRY(parse_items(items, ends_rule));
            if (ends_rule) rule_.reset();
        }
        return {};
    }

    Result<> parse_header(std::optional<std::string_view> header) {
        Token first(take_until(',', header));
        if (!first.value && !first.name.empty() &&
            isdigit(static_cast<unsigned char>(first.name[0])) != 0)
            first.value = std::exchange(first.name, "");
        const auto pkey = first.value ? c_number(*first.value) : 0;
        if (!pkey) return reject(strf("the P_Key '{}' is not a number", shown(*first.value)));
        if (*pkey > UINT16_MAX)
            warn(strf("only the low 15 bits of the P_Key {} count", shown(*first.value)));
        rule_ = find_or_add(first.name, *pkey & default_pkey);
        rule_line_ = line_;
        default_membership_ = Membership::limited;
        while (header) parse_flag(Token(take_until(',', header)), false);
        return {};
    }

    size_t find_or_add(const std::string& name, uint16_t pkey) {
        auto& all = file_.partitions;
        const auto known = pkey != 0 ? std::ranges::find(all, pkey, &Partition::pkey)
                                     : std::ranges::find(all, name, &Partition::name);
        if (known != all.end()) return known - all.begin();
        while (pkey == 0 && last_generated_ < default_pkey)
            if (std::ranges::count(all, ++last_generated_, &Partition::pkey) == 0)
                pkey = last_generated_;
        all.push_back({name.empty() ? strf("{:04x}", pkey) : name, pkey});
        return all.size() - 1;
    }

    void parse_flag(const Token& flag, bool of_group) {
        struct Range {
            std::string_view name;
            uint64_t least, most;
        };
        constexpr Range ranges[] = {
            {"mtu", 1, 5},      {"rate", 2, 63}, {"scope", 1, 15},         {"Q_Key", 0, UINT32_MAX},
            {"TClass", 0, 255}, {"sl", 0, 15},   {"FlowLabel", 0, 0xfffff}};
        if (flag.name.empty()) return;
        for (const auto& [name, least, most] : ranges) {
            if (!abbreviates(flag.name, name)) continue;
            if (const auto number = c_number(flag.value.value_or(""));
                !number || *number < least || *number > most)
                warn(strf("{} needs a number from {} to {}", name, least, most));
            return;
        }
        if (!of_group && abbreviates(flag.name, "defmember")) {
            if (!flag.value) return warn("defmember needs full, limited or both");
            default_membership_ = parse_membership(*flag.value, default_membership_);
        } else if (of_group || !(abbreviates(flag.name, "ipoib") || flag.name == "indx0")) {
            warn(strf("opensm ignores the flag '{}'", shown(flag.name)));
        }
    }

    Membership parse_membership(const std::string& word, Membership otherwise) {
        const auto membership = membership_in(word);
        if (!membership || word.empty())
            warn(strf("opensm takes the membership '{}' for {}", shown(word),
                      name_of(membership.value_or(otherwise))));
        return membership.value_or(otherwise);
    }

    Result<> parse_items(std::optional<std::string_view> items, bool ends_rule) {
        while (items) {
            const Token item(take_until(',', items));
            if (item.name == "mgid") return parse_group(item, items, ends_rule);
            if (!abbreviates(item.name, "NONE")) TRY(parse_member(item));
        }
        return {};
    }

    Result<> parse_member(const Token& item) {
        constexpr std::pair<std::string_view, MemberKind> keywords[] = {
            {"ALL", MemberKind::all},
            {"ALL_CAS", MemberKind::adapters},
            {"ALL_SWITCHES", MemberKind::switches},
            {"ALL_ROUTERS", MemberKind::routers},
            {"SELF", MemberKind::manager}};
        PartitionMember member{.guid = c_number(item.name).value_or(0)};
        const auto* const keyword = std::ranges::find_if(
            keywords, [&item](const auto& one) { return abbreviates(item.name, one.first); });
        if (keyword != std::end(keywords))
            member.kind = keyword->second;
        else if (member.guid == 0)
            return reject(
                strf("'{}' is not a port GUID such as 0x0002c90300001234, nor ALL or SELF{}",
                     shown(item.name),
                     mentions(line_text_, ":") && rule_line_ != line_
                         ? " (the rule before it lacks its ';')"
                         : ""));
        member.membership =
            item.value ? parse_membership(*item.value, Membership::limited) : default_membership_;
        file_.partitions[*rule_].members.push_back(member);
        return {};
    }

    // A multicast group takes the rest of its line for its flags.
    Result<> parse_group(const Token& item, std::optional<std::string_view> flags, bool ends_rule) {
        if (!item.value) return reject("mgid needs a GID");
        in6_addr gid{};
        if (inet_pton(AF_INET6, item.value->c_str(), &gid) != 1 || gid.s6_addr[0] != 0xff) {
            const auto problem = strf("'{}' is not a multicast GID", shown(*item.value));
            if (flags && ends_rule) return reject(problem);
            warn(problem);
            return {};
        }
        if (!flags && ends_rule)
            return reject(
                "a ';' must not follow the GID of a group at once, or opensm reads past it");
        while (flags) parse_flag(Token(take_until(',', flags)), true);
        return {};
    }

    static std::string shown(std::string_view text) {
        return printable(trim(text, blanks).substr(0, 60));
    }

    Failure reject(const std::string& problem) const {
        const auto at = strf("{}:{}: ", file_.path, line_);
        if (invisible_)
            return no_isolation(strf("{}the line {}", at, invisible_->what),
                                invisible_->remedy(file_.path));
        const char* note = "";
        if (!is_ascii(line_text_.substr(0, line_text_.find('#'))))
            note = " (the line has a character that is not ASCII)";
        if (line_text_.size() > opensm_line_size) note = " (opensm cuts a line after 4,094 bytes)";
        return no_isolation(at + problem + note, strf("Correct line {} of {}.", line_, file_.path));
    }

    // A line with invisible text gets one warning about that, and none about what follows from it.
    void warn(const std::string& problem) {
        if (!invisible_) add_warning(problem, strf("Correct line {} of {}.", line_, file_.path));
    }

    void add_warning(const std::string& problem, Remedy remedy) {
        if (file_.warnings.size() < max_partition_warnings)
            file_.warnings.push_back(warning_finding(Code::partition_config,
                                                     strf("{}:{}: {}", file_.path, line_, problem),
                                                     std::move(remedy)));
    }

    Partitions file_;
    int line_ = 0;
    std::string_view line_text_;
    std::optional<InvisibleText> invisible_;  // on that line
    std::optional<size_t> rule_;              // the partition whose rule has not had its ';' yet
    int rule_line_ = 0;
    Membership default_membership_ = Membership::limited;
    uint16_t last_generated_ = 0;
};

}  // namespace

Pkeys effective_pkeys(const std::vector<uint16_t>& table) {
    Pkeys pkeys;
    for (const uint16_t pkey : table)
        if ((pkey & full_member) != 0 || !contains(table, pkey | full_member))
            pkeys.push_back(pkey);
    std::ranges::sort(pkeys);
    pkeys.erase(std::unique(pkeys.begin(), pkeys.end()), pkeys.end());
    return pkeys;
}

std::optional<Membership> Partition::membership_of(uint64_t guid, bool is_master) const {
    std::optional<Membership> last;
    for (const auto& member : members)
        if (member.kind == MemberKind::all || member.kind == MemberKind::adapters ||
            (member.kind == MemberKind::manager && is_master) ||
            (member.kind == MemberKind::port && member.guid == guid))
            last = member.membership;
    return last;
}

Pkeys Partitions::pkeys_of(uint64_t guid, bool is_master) const {
    Pkeys pkeys;
    for (const auto& partition : partitions)
        if (const auto membership = partition.membership_of(guid, is_master))
            pkeys.push_back(partition.pkey | (membership == Membership::limited ? 0 : full_member));
    std::ranges::sort(pkeys);
    return pkeys;
}

Result<Partitions> parse_partitions(const std::string& path, std::string_view text) {
    return PartitionsParser(path).parse(text);
}

Result<Partitions> load_partitions(const Root& root, const OpensmConf& site) {
    constexpr size_t max_size = size_t{64} << 20;
    auto path = site.value("partition_config_file");
    // Debian and NVIDIA; Red Hat. `opensm --create-config` writes the default out, file or no file.
    const Strings usual{"/etc/opensm/partitions.conf", "/etc/rdma/partitions.conf"};
    if (path.empty() || path == "(null)") path = usual[root.exists("/etc/opensm") ? 0 : 1];
    if (contains(usual, path) && !root.exists(path) && !root.link(path))
        return Partitions{
            .partitions = {{"Default", default_pkey, {{MemberKind::all, 0, Membership::full}}}}};
    const auto text = root.read(path, max_size);
    if (text) return parse_partitions(path, *text);
    auto failure = no_isolation(
        text.error().message, "Restore the file, or correct partition_config_file in opensm.conf.");
    failure.value().number = text.error().number;
    return failure;
}

}  // namespace rdmactl::config
