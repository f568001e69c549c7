// JSON for any type that lists its fields. Only json.cpp sees the JSON library itself, which would
// otherwise dominate the time to build and lint.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdmactl {

inline constexpr int max_json_depth = 16;

// An object that is carried along undecoded.
struct RawJson {
    std::string text = "{}";
};

struct Empty {
    RDMACTL_FIELDS(Empty, )
};

// Requests are strict, so that a misspelt "dry_run" cannot become a real run. Replies are not, so
// that newer peers may add keys.
enum class UnknownKeys { ignore, refuse };

namespace json {

using Target = nlohmann::ordered_json;
using Source = nlohmann::json;

std::string dump(const std::function<void(Target&)>& fill, int indent);
void make_object(Target& json, size_t members);
void make_array(Target& json);
Target& add_member(Target& json, std::string_view key);  // which must be new
Target& add_element(Target& json);
void put(Target& json, bool value);
void put(Target& json, int64_t value);
void put(Target& json, uint64_t value);
void put(Target& json, double value);
void put(Target& json, std::string_view value);
void put(Target& json, const RawJson& value);

// Remembers the first mismatch, and the key that it was found under.
struct Reader {
    UnknownKeys unknown_keys;
    std::string key;
    std::string problem;

    void reject(std::string_view expected);
    void get(const Source& json, bool& value);
    void get(const Source& json, double& value);
    void get(const Source& json, std::string& value);
    void get(const Source& json, RawJson& value);
    int64_t get_signed(const Source& json, int64_t least, int64_t most);
    uint64_t get_unsigned(const Source& json, uint64_t most);
    std::vector<const Source*> elements(const Source& json);
    // Members that are null count as absent.
    std::vector<std::pair<std::string_view, const Source*>> members(const Source& json);
    void unknown_key();
};

Result<> parse(std::string_view text, UnknownKeys unknown_keys,
               const std::function<void(Reader&, const Source&)>& take);

template <class T>
void write(Target& json, const T& value) {
    if constexpr (Record<T>) {
        make_object(json, std::tuple_size_v<decltype(value.fields())>);
        for_each_field(value, [&json]<class Member>(std::string_view name, const Member& member) {
            // Scripts test for the presence of "error".
            if constexpr (std::is_same_v<Member, std::optional<Error>>)
                if (!member) return;
            write(add_member(json, name), member);
        });
    } else if constexpr (is_a<T, std::optional>) {
        if (value) write(json, *value);
    } else if constexpr (is_a<T, std::vector>) {
        make_array(json);
        for (const auto& element : value) write(add_element(json), element);
    } else if constexpr (is_a<T, std::map>) {
        make_object(json, value.size());
        for (const auto& [key, element] : value) write(add_member(json, key), element);
    } else if constexpr (NamedEnum<T>) {
        put(json, name_of(value));
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
        put(json, static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(value));
    } else {
        put(json, value);
    }
}

template <class T>
void read(Reader& reader, const Source& json, T& value) {
    using Limits = std::numeric_limits<std::conditional_t<std::is_integral_v<T>, T, int>>;
    if constexpr (Record<T>) {
        for (const auto& entry : reader.members(json)) {
            if (!reader.problem.empty()) return;
            reader.key = entry.first;
            bool known = false;
            for_each_field(value, [&](std::string_view name, auto& member) {
                if (name != entry.first) return;
                known = true;
                read(reader, *entry.second, member);
            });
            if (!known) reader.unknown_key();
        }
    } else if constexpr (is_a<T, std::optional>) {
        value = typename T::value_type{};
        read(reader, json, *value);
    } else if constexpr (is_a<T, std::vector>) {
        value.clear();
        for (const auto* element : reader.elements(json))
            read(reader, *element, value.emplace_back());
    } else if constexpr (is_a<T, std::map>) {
        for (const auto& [key, element] : reader.members(json))
            read(reader, *element, value[std::string(key)]);
    } else if constexpr (NamedEnum<T>) {
        std::string name;
        reader.get(json, name);
        auto known = enum_from<T>(name);
        // A later release may have more enumerators. None of them is ever taken for the default.
        if (!known && reader.unknown_keys == UnknownKeys::ignore) known = enum_from<T>("unknown");
        if (!known) return reader.reject(enum_names(value));
        value = *known;
    } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
        value = static_cast<T>(reader.get_signed(json, Limits::min(), Limits::max()));
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
        value = static_cast<T>(reader.get_unsigned(json, Limits::max()));
    } else {
        reader.get(json, value);
    }
}

}  // namespace json

// The text is pure ASCII, so it is safe on a terminal.
template <class T>
std::string to_json(const T& value, int indent = -1) {
    return json::dump([&value](json::Target& json) { json::write(json, value); }, indent);
}

// Absent members keep their defaults. On a mismatch, details[0] of the error is the key.
template <class T>
Result<T> from_json(std::string_view text, UnknownKeys unknown_keys = UnknownKeys::ignore) {
    T value{};
    TRY(json::parse(text, unknown_keys, [&value](json::Reader& reader, const json::Source& json) {
        json::read(reader, json, value);
    }));
    return value;
}

}  // namespace rdmactl
