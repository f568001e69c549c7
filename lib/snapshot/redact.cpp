#include "snapshot/redact.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "base/account.hpp"
#include "base/nodeset.hpp"
#include "host/network.hpp"

namespace rdmactl::snapshot {
namespace {

using Visitor = std::function<void(std::string_view field, std::string& text)>;

// The keys of a map count as belonging to the field "key".
template <class T>
void for_each_string(T& value, std::string_view field, const Visitor& visit) {
    if constexpr (std::is_same_v<T, std::string>) {
        visit(field, value);
    } else if constexpr (Record<T>) {
        for_each_field(value,
                       [&visit](auto name, auto& member) { for_each_string(member, name, visit); });
    } else if constexpr (is_a<T, std::optional>) {
        if (value) for_each_string(*value, field, visit);
    } else if constexpr (is_a<T, std::vector>) {
        for (auto& element : value) for_each_string(element, field, visit);
    } else if constexpr (is_a<T, std::map>) {
        for (auto& [key, element] : std::exchange(value, {})) {
            auto new_key = key;
            visit("key", new_key);
            for_each_string(element,
                            field == "driver_versions" ? "firmware" : std::string_view(key), visit);
            value.emplace(std::move(new_key), std::move(element));
        }
    }
}

bool is_word_letter(char letter) {
    return isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

size_t span_of(std::string_view text, std::string_view letters) {
    return std::min(text.find_first_not_of(letters), text.size());
}

constexpr std::string_view hex_digits = "0123456789abcdefABCDEF";

class Redactor {
  public:
    void add_host(const std::string& name) {
        if (host::Ip::parse(name) || name == "localhost" || name.starts_with("0x")) return;
        add_name(name, "host");
        // An adapter describes itself as "HOST DEVICE".
        add_name(name.substr(0, name.find(' ')), "host");
        add_name(name.substr(0, name.find_first_of(". ")), "host");
    }
    void add_user(const std::string& name) {
        if (name != "root" && name != "nobody" && name != probe_user) add_name(name, "user");
    }

    std::string rewrite(std::string_view text) {
        std::string result;
        for (size_t at = 0; at < text.size();) {
            const bool starts_word = at == 0 || !is_word_letter(text[at - 1]);
            auto found = starts_word ? name_at(text.substr(at)) : std::nullopt;
            if (!found && starts_word) found = address_at(text.substr(at));
            // As in 0x0002c90300001234, and in names that udev makes of a GUID or a MAC address.
            if (!found && (starts_word || text[at - 1] == 'x' || text[at - 1] == 'X'))
                found = hex_at(text.substr(at));
            result += found ? found->stand_in : std::string(1, text[at]);
            at += found ? found->size : 1;
        }
        return result;
    }

  private:
    struct Match {
        size_t size;
        std::string stand_in;
    };

    void add_name(const std::string& name, const std::string& kind) {
        if (name.empty() || names_.contains(name)) return;
        names_[name] = strf("{}-{}", kind, ++counts_[kind]);
        name_sizes_.insert(name.size());
    }

    std::optional<Match> name_at(std::string_view text) const {
        for (const size_t size : name_sizes_)
            if (size == text.size() || (size < text.size() && !is_word_letter(text[size])))
                if (const auto name = names_.find(text.substr(0, size)); name != names_.end())
                    return Match{size, name->second};
        return std::nullopt;
    }

    // Whether a bit flips depends only on the bits above it, so common prefixes stay common. The
    // first always flips, so that no value stands for itself.
    uint64_t scramble(uint64_t value, int bits, int kept_bits) {
        if (value == 0) return 0;  // "none" in every kind of address
        auto result = value;
        for (int bit = bits - kept_bits - 1; bit >= 0; --bit) {
            const auto flips = flips_.try_emplace(
                {bits, bit, value >> bit >> 1}, bit == bits - kept_bits - 1 || random_() % 2 == 0);
            result ^= uint64_t{flips.first->second} << bit;
        }
        return result;
    }

    // Keeps the separators of 0002:c903:0000:1234 and 52:54:00:12:34:56 in their places.
    std::string scramble_hex(std::string text) {
        const auto digits = join(split(text, ":"), "");
        const auto bits = static_cast<int>(digits.size() * 4);
        const auto scrambled =
            strf("{:0{}x}", scramble(parse_int<uint64_t>(digits, 16).value_or(0), bits, 0),
                 digits.size());
        auto next = scrambled.begin();
        for (char& letter : text)
            if (letter != ':') letter = *next++;
        return text;
    }

    host::Ip scramble_ip(host::Ip ip) {
        const auto scramble_bytes = [&](size_t first, size_t count, int kept_bits) {
            uint64_t value = 0;
            for (size_t i = 0; i < count; ++i) value = value << 8 | ip.bytes.at(first + i);
            value = scramble(value, static_cast<int>(count * 8), kept_bits);
            for (size_t i = count; i-- > 0; value >>= 8) ip.bytes.at(first + i) = value & 0xff;
        };
        if (ip.is_ipv4()) {
            if (ip.bytes[12] != 127) scramble_bytes(12, 4, 8);
        } else if (ip.bytes[0] != 0) {
            if (!ip.is_link_local()) scramble_bytes(1, 7, 0);
            scramble_bytes(8, 8, 0);  // as a GUID, which it often is
        }
        return ip;
    }

    std::optional<Match> hex_at(std::string_view text) {
        const auto size = span_of(text, hex_digits);
        if (size < 12 || size > 16) return std::nullopt;
        // Twelve digits are a MAC address, and more are a GUID that may lack its leading zeros.
        return Match{size,
                     scramble_hex(strf("{:0>{}}", text.substr(0, size), size == 12 ? 12 : 16))};
    }

    std::optional<Match> address_at(std::string_view text) {
        constexpr size_t gid_size = 39;
        constexpr size_t longest = 64;
        text = text.substr(0, longest);
        // A sentence may go on with a stop or a colon, and an IPv4 address with ":PORT".
        const auto run = text.substr(0, span_of(text, std::string(hex_digits) + ":."));
        for (const auto candidate : {run, trim(run, ":."), run.substr(0, run.find(':'))}) {
            const std::string word(candidate);
            if (!text.starts_with(word) || word.size() < 3) continue;
            if (const auto ip = host::Ip::parse(word))
                return Match{word.size(), word.size() == gid_size ? scramble_ip(*ip).gid_text()
                                                                  : scramble_ip(*ip).text()};
            const auto groups = std::ranges::count(word, ':') + 1;
            const bool is_guid = groups == 4 && word.size() == 19;
            const bool is_mac = groups == 6 && word.size() == 17;
            if ((is_guid || is_mac) && !mentions(word, "."))
                return Match{word.size(), scramble_hex(word)};
        }
        return std::nullopt;
    }

    std::map<std::string, std::string, std::less<>> names_;
    std::set<size_t, std::greater<>> name_sizes_;
    std::map<std::string, int> counts_;
    std::map<std::tuple<int, int, uint64_t>, bool> flips_;
    std::random_device random_;
};

// Rewrites MONITOR_PEERS without its ranges, which no single name would match.
void spell_out_peers(Snapshot& snapshot, Redactor& redactor) {
    const auto key = config::Key::monitor_peers;
    Strings values{snapshot.facts.settings().text(key)};
    if (const auto& baseline = snapshot.facts.baseline; baseline)
        for (const auto& [name, value] : baseline->profile.identity)
            if (name == config::info(key).name && value != "unset") values.push_back(value);
    for (const auto& value : values) {
        const auto hosts = expand_nodeset(value, config::max_list_items).value_or(Strings{});
        for (const auto& host : hosts) redactor.add_host(host);
        for_each_string(snapshot, "", [&](auto, std::string& text) {
            if (text == value && !hosts.empty()) text = join(hosts, " ");
        });
    }
}

}  // namespace

Strings local_names(const Root& root) {
    constexpr unsigned first_ordinary_id = 1000;
    Strings names;
    for (const auto* const file : {"/etc/passwd", "/etc/group"})
        for (const auto& line : split(root.read(file).value_or(""), "\n"))
            if (const auto fields = split(line, ":");
                fields.size() > 2 && parse_int<unsigned>(fields[2]) >= first_ordinary_id)
                names.push_back(fields[0]);
    return names;
}

void redact(Snapshot& snapshot, const Strings& more_users) {
    Redactor redactor;
    if (const auto platform = snapshot.all_facts().platform) redactor.add_host(platform->host);
    spell_out_peers(snapshot, redactor);
    // No rule reads these, and they name hosts in folded sets.
    if (snapshot.facts.history) snapshot.facts.history->announced.clear();
    for_each_string(snapshot, "", [&redactor](std::string_view field, const std::string& text) {
        if (field == "host" || field == "host name" || field == "node") redactor.add_host(text);
        if (field == "user") redactor.add_user(text);
    });
    if (const auto& history = snapshot.facts.history) {
        for (const auto& [name, peer] : history->peers) redactor.add_host(name);
        for (const auto& finding : history->fabric.value_or(api::FabricReply{}).findings)
            for (const auto& end : finding.ends) redactor.add_host(end.name);
    }
    for (const auto& name : more_users) redactor.add_user(name);

    // A version can look like an address.
    constexpr std::string_view versions[] = {"firmware", "driver version", "kernel",
                                             "distribution"};
    for_each_string(snapshot, "", [&](std::string_view field, std::string& text) {
        if (!contains(versions, field)) text = redactor.rewrite(text);
    });
    snapshot.redacted = true;
}

}  // namespace rdmactl::snapshot
