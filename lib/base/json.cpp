#include "base/json.hpp"

#include <nlohmann/json.hpp>

#include "base/text_file.hpp"

namespace rdmactl::json {
namespace {

// Checked before parsing, so that a deep document costs no memory.
bool too_deep(std::string_view text) {
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.size() && depth <= max_json_depth; ++i) {
        const char letter = text[i];
        if (letter == '"')
            quoted = !quoted;
        else if (quoted)
            i += letter == '\\' ? 1 : 0;
        else if (letter == '[' || letter == '{')
            ++depth;
        else if (letter == ']' || letter == '}')
            --depth;
    }
    return depth > max_json_depth;
}

// JSON is Unicode, but the names of devices, interfaces and files are bytes. So that a name is the
// same after it has been sent or stored, a byte 0xNN that is not UTF-8 travels as the private-use
// character U+EFNN, and so does each byte of such a character itself.
constexpr char32_t escape_base = 0xef00;
constexpr char escape_lead = '\xee';  // the first byte of all these in UTF-8

bool is_escape(Character character) {
    return character.point >= escape_base + 0x80 && character.point <= escape_base + 0xff;
}

std::string escape_bytes(std::string_view bytes) {
    if (is_ascii(bytes)) return std::string(bytes);
    std::string text;
    while (!bytes.empty()) {
        if (const auto next = first_character(bytes); next.size > 0 && !is_escape(next)) {
            text += bytes.substr(0, next.size);
            bytes.remove_prefix(next.size);
        } else {
            const char32_t point = escape_base + static_cast<unsigned char>(bytes[0]);
            text += {escape_lead, static_cast<char>(0x80 | (point >> 6 & 0x3f)),
                     static_cast<char>(0x80 | (point & 0x3f))};
            bytes.remove_prefix(1);
        }
    }
    return text;
}

std::string restore_bytes(std::string_view text) {
    if (text.find(escape_lead) == std::string_view::npos) return std::string(text);
    std::string bytes;
    while (!text.empty()) {
        const auto next = first_character(text);
        bytes += is_escape(next) ? static_cast<char>(next.point - escape_base) : text[0];
        text.remove_prefix(is_escape(next) ? next.size : 1);
    }
    return bytes;
}

// Reader::members() lends out the keys, so they are converted where they lie.
void convert_keys(Source& json, std::string (*convert)(std::string_view)) {
    if (!json.is_structured()) return;
    for (auto& child : json) convert_keys(child, convert);
    if (!json.is_object()) return;
    auto& members = json.get_ref<Source::object_t&>();
    Source::object_t converted;
    while (!members.empty()) {
        auto member = members.extract(members.begin());
        member.key() = convert(member.key());
        converted.insert(converted.end(), std::move(member));
    }
    members = std::move(converted);
}

}  // namespace

std::string dump(const std::function<void(Target&)>& fill, int indent) {
    Target json;
    fill(json);
    return json.dump(indent, ' ', true, Target::error_handler_t::replace);
}

void make_object(Target& json, size_t members) {
    json = Target::object();
    // An ordered object that grows copies each member whole, as its keys are const.
    json.get_ref<Target::object_t&>().reserve(members);
}
void make_array(Target& json) {
    json = Target::array();
}
Target& add_member(Target& json, std::string_view key) {
    return json.get_ref<Target::object_t&>().emplace_back(escape_bytes(key), nullptr).second;
}
Target& add_element(Target& json) {
    return json.emplace_back();
}
void put(Target& json, bool value) {
    json = value;
}
void put(Target& json, int64_t value) {
    json = value;
}
void put(Target& json, uint64_t value) {
    json = value;
}
void put(Target& json, double value) {
    json = value;
}
void put(Target& json, std::string_view value) {
    json = escape_bytes(value);
}
void put(Target& json, const RawJson& value) {
    json = Target::parse(value.text, nullptr, false);
}

void Reader::reject(std::string_view expected) {
    if (problem.empty()) problem = strf("expected {}", expected);
}

void Reader::unknown_key() {
    if (unknown_keys == UnknownKeys::refuse) problem = "there is no such key";
}

void Reader::get(const Source& json, bool& value) {
    if (!json.is_boolean()) return reject("true or false");
    value = json.get<bool>();
}

void Reader::get(const Source& json, double& value) {
    if (!json.is_number()) return reject("a number");
    value = json.get<double>();
}

void Reader::get(const Source& json, std::string& value) {
    if (!json.is_string()) return reject("a string");
    value = restore_bytes(json.get_ref<const std::string&>());
    // A C function would see a shorter name than the one that was checked.
    if (unknown_keys == UnknownKeys::refuse && contains(value, '\0'))
        reject("a string without NUL");
}

void Reader::get(const Source& json, RawJson& value) {
    if (!json.is_object()) return reject("an object");
    auto as_sent = json;
    convert_keys(as_sent, escape_bytes);
    value.text = as_sent.dump();
}

int64_t Reader::get_signed(const Source& json, int64_t least, int64_t most) {
    if (json.is_number_unsigned()) return static_cast<int64_t>(get_unsigned(json, most));
    if (json.is_number_integer() && json.get<int64_t>() >= least) return json.get<int64_t>();
    reject(strf("an integer from {} to {}", least, most));
    return 0;
}

uint64_t Reader::get_unsigned(const Source& json, uint64_t most) {
    if (json.is_number_unsigned() && json.get<uint64_t>() <= most) return json.get<uint64_t>();
    reject(strf("an integer from 0 to {}", most));
    return 0;
}

std::vector<const Source*> Reader::elements(const Source& json) {
    std::vector<const Source*> found;
    if (!json.is_array()) reject("an array");
    if (!problem.empty()) return found;
    for (const auto& element : json) found.push_back(&element);
    return found;
}

std::vector<std::pair<std::string_view, const Source*>> Reader::members(const Source& json) {
    std::vector<std::pair<std::string_view, const Source*>> found;
    if (!json.is_object()) reject("an object");
    if (!problem.empty()) return found;
    for (const auto& [name, member] : json.get_ref<const Source::object_t&>())
        if (!member.is_null()) found.emplace_back(name, &member);
    return found;
}

Result<> parse(std::string_view text, UnknownKeys unknown_keys,
               const std::function<void(Reader&, const Source&)>& take) {
    if (too_deep(text))
        return fail(Code::too_large, strf("the JSON is nested deeper than {}", max_json_depth));
    Source json;
    try {
        json = Source::parse(text);
    } catch (const Source::parse_error& error) {
        // Not the library's message, which quotes the text.
        return fail(Code::protocol, error.byte > text.size()
                                        ? "the JSON is cut short"
                                        : strf("the text is not valid JSON, from line {} on",
                                               lines_of(text.substr(0, error.byte)).size()));
    } catch (const Source::out_of_range&) {
        return fail(Code::protocol, "the JSON has a number that is too large");
    }
    if (mentions(text, "\\u") || !is_ascii(text)) convert_keys(json, restore_bytes);
    Reader reader{unknown_keys};
    take(reader, json);
    if (reader.problem.empty()) return {};
    const auto place = reader.key.empty() ? "" : strf("'{}': ", reader.key);
    return Failure(Error{Code::protocol, place + reader.problem, {}, {reader.key}});
}

}  // namespace rdmactl::json
