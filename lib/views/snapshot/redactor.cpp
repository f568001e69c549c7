#include "views/snapshot/redactor.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/account.hpp"
#include "host/pci.hpp"

namespace rdmactl::snapshot {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

bool is_alphanumeric(char letter) {
    const auto byte = static_cast<unsigned char>(letter);
    return isalnum(byte) != 0 || byte >= 0x80;
}

// The word at the start of the text. A domain name, a nodeset and a pattern are each one word, so
// that no part of them passes for a common word or a number.
std::string_view word_at(std::string_view text) {
    size_t size = 0;
    for (size_t at = 0, open = 0; at < text.size() && (at == 0 || size > 0); ++at) {
        const char letter = text[at];
        if (is_alphanumeric(letter) || letter == '_' || (letter == ']' && open-- > 0))
            size = at + 1;
        else if (letter == '[')
            open = 1;
        else if (!contains(std::string_view(open > 0 ? ".-*?,!" : ".-*?"), letter))
            break;
    }
    return text.substr(0, size);
}

// "8192", "0x8010", "64G", "2.5s", "4X", or a range such as "0-7".
bool is_quantity(std::string_view word) {
    if (word.ends_with('X') || word.starts_with('x')) word = trim(word, "xX");
    if (const auto dash = word.find('-'); dash != std::string_view::npos)
        return parse_int<uint32_t>(word.substr(0, dash)) &&
               parse_int<uint32_t>(word.substr(dash + 1));
    return parse_number<uint32_t>(word) || parse_seconds(word) || parse_size(word);
}

// As the kernel numbers them, whether this host has that one or not.
bool is_numbered_device(std::string_view word) {
    constexpr std::string_view stems[] = {"uverbs", "umad",  "issm",    "mlx4_", "mlx5_",
                                          "hfi1_",  "irdma", "bnxt_re", "efa_",  "rxe",
                                          "siw",    "ib",    "eth",     "bond"};
    return contains(stems, word.substr(0, word.find_last_not_of(decimal_digits) + 1));
}

}  // namespace

Redactor::Redactor() {
    for (auto& word : split(vocabulary())) vocabulary_.insert(std::move(word));
    for (int number = 1; number <= EHWPOISON; ++number)
        for (auto& word : split(to_lower(errno_text(number)), " /"))
            vocabulary_.insert(std::move(word));
}

void Redactor::add_host(const std::string& name) {
    if (host::Ip::parse(name) || name == "localhost" || name.starts_with("0x")) return;
    // An adapter describes itself as "HOST DEVICE".
    add_name(name.substr(0, name.find(' ')), "host");
    add_name(name.substr(0, name.find_first_of(". ")), "host");
}

void Redactor::add_user(const std::string& name) {
    if (name != "root" && name != "nobody" && name != probe_user) add_name(name, "user");
}

void Redactor::add_device(std::string_view name) {
    while (!name.empty()) {
        const auto word = word_at(name);
        if (!word.empty()) devices_.emplace(word);
        name.remove_prefix(std::max<size_t>(word.size(), 1));
    }
}

void Redactor::add_name(const std::string& name, std::string_view kind) {
    if (name.empty()) return;
    stand_in_for(name, kind);
    names_.insert(name);
    name_sizes_.insert(name.size());
}

const std::string& Redactor::stand_in_for(std::string_view word, std::string_view kind) {
    auto& stand_in = stand_ins_[std::string(word)];
    if (stand_in.empty()) stand_in = strf("{}-{}", kind, ++counts_[kind]);
    return stand_in;
}

std::optional<Substitution> Redactor::name_at(std::string_view text) const {
    for (const size_t size : name_sizes_)
        if (size == text.size() || (size < text.size() && !is_alphanumeric(text[size])))
            if (const auto name = names_.find(text.substr(0, size)); name != names_.end())
                return Substitution{size, stand_ins_.at(*name)};
    return std::nullopt;
}

bool Redactor::matches_device(std::string_view word) {
    const auto pattern = strf("*{}*", word);
    return std::ranges::any_of(devices_, [&](const std::string& device) {
        return fnmatch(pattern.c_str(), device.c_str(), 0) == 0 && rewrite_known(device) == device;
    });
}

std::string Redactor::rewrite_word(std::string_view word) {
    constexpr std::string_view suffixes[] = {".conf",    ".d",  ".prom",  ".scope",
                                             ".service", ".sh", ".slice", ".socket"};
    std::string suffix;
    while (true) {
        if (names_.contains(word) || devices_.contains(word)) return rewrite_known(word) + suffix;
        const auto prefix =
            word.substr(0, word.starts_with("0x") || word.starts_with("0X") ? 2 : 0);
        if (const auto hex = scrambler_.hex_at(word.substr(prefix.size()));
            hex && prefix.size() + hex->size == word.size())
            return strf("{}{}{}", prefix, hex->text, suffix);
        if (vocabulary_.contains(to_lower(word)) || is_quantity(word) || is_numbered_device(word) ||
            matches_device(word))
            return std::string(word) + suffix;
        const auto dot = word.rfind('.');
        if (dot == std::string_view::npos || !contains(suffixes, word.substr(dot)))
            return stand_in_for(word, "name") + suffix;
        suffix.insert(0, word.substr(dot));
        word = word.substr(0, dot);
    }
}

std::string Redactor::rewrite(std::string_view text) {
    constexpr size_t pci_address_size = 12;
    std::string result;
    while (!text.empty()) {
        Substitution next{1, {text[0]}};
        if (const auto start = text.substr(0, pci_address_size); host::is_pci_address(start))
            next = {start.size(), std::string(start)};
        else if (auto address = scrambler_.address_at(text))
            next = std::move(*address);
        else if (const auto word = word_at(text); !word.empty())
            next = {word.size(), rewrite_word(word)};
        result += next.text;
        text.remove_prefix(next.size);
    }
    return result;
}

std::string Redactor::rewrite_known(std::string_view text) {
    std::string result;
    for (size_t at = 0; at < text.size();) {
        const bool starts_word = at == 0 || !is_alphanumeric(text[at - 1]);
        auto found = starts_word ? name_at(text.substr(at)) : std::nullopt;
        if (!found && starts_word) found = scrambler_.address_at(text.substr(at));
        if (!found && (starts_word || text[at - 1] == 'x' || text[at - 1] == 'X'))
            found = scrambler_.hex_at(text.substr(at));
        result += found ? found->text : std::string(1, text[at]);
        at += found ? found->size : 1;
    }
    return result;
}

bool holds_stand_in(std::string_view text) {
    for (const std::string_view kind : {"host-", "user-", "name-"})
        for (auto at = text.find(kind); at != std::string_view::npos; at = text.find(kind, at + 1))
            if (text.find_first_of(decimal_digits, at) == at + kind.size()) return true;
    Scrambler scrambler;
    for (; !text.empty(); text.remove_prefix(1))
        if (scrambler.address_at(text) || scrambler.hex_at(text)) return true;
    return false;
}

}  // namespace rdmactl::snapshot
