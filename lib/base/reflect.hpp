// Names for fields and enumerators. JSON, the Varlink interface definition and terminal escaping
// are all derived from them, so the three cannot drift apart.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

// Inside a struct: names the struct in the interface, and lists the members that are serialised.
#define RDMACTL_FIELDS(Name, ...)                                 \
    static constexpr std::string_view type_name = #Name;          \
    static constexpr std::string_view field_names = #__VA_ARGS__; \
    auto fields() {                                               \
        return std::tie(__VA_ARGS__);                             \
    }                                                             \
    auto fields() const {                                         \
        return std::tie(__VA_ARGS__);                             \
    }

// Defines an enum class whose enumerators serialise as their own names.
#define RDMACTL_ENUM(Name, ...)                                    \
    enum class Name { __VA_ARGS__ };                               \
    [[maybe_unused]] constexpr std::string_view enum_names(Name) { \
        return #__VA_ARGS__;                                       \
    }

namespace rdmactl {

// Takes the first name off a list such as "a, b". A trailing underscore, which lets a keyword be
// a name, is dropped.
constexpr std::string_view pop_name(std::string_view& names) {
    const auto comma = names.find(',');
    auto name = names.substr(0, comma);
    names.remove_prefix(comma == std::string_view::npos ? names.size() : comma + 1);
    while (name.starts_with(' ')) name.remove_prefix(1);
    if (name.ends_with('_')) name.remove_suffix(1);
    return name;
}

template <class T>
concept Record = requires { T::field_names; };

template <class T>
concept NamedEnum = std::is_enum_v<T> && requires(T value) { enum_names(value); };

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_a<Template<Args...>, Template> = true;

template <NamedEnum E>
std::string_view name_of(E value) {
    auto names = enum_names(value);
    for (int i = 0; i < static_cast<int>(value); ++i) pop_name(names);
    return pop_name(names);
}

template <NamedEnum E>
std::optional<E> enum_from(std::string_view name) {
    auto names = enum_names(E{});
    for (int i = 0; !names.empty(); ++i)
        if (pop_name(names) == name) return static_cast<E>(i);
    return std::nullopt;
}

template <NamedEnum E>
inline constexpr size_t enum_size = [] {
    size_t size = 0;
    for (auto names = enum_names(E{}); !names.empty(); pop_name(names)) ++size;
    return size;
}();

// Indexes a table by an enumeration. It does not compile when a row is missing.
template <class Row, size_t size, NamedEnum E>
constexpr const Row& row_of(const Row (&table)[size], E value) {
    static_assert(size == enum_size<E>, "the table needs one row for each enumerator");
    return table[static_cast<size_t>(value)];
}

// For a static_assert on a table whose rows name their enumerators.
template <class Row, size_t size, NamedEnum E>
consteval bool is_in_enum_order(const Row (&table)[size], E Row::* enumerator) {
    for (size_t i = 0; i < size; ++i)
        if (static_cast<size_t>(table[i].*enumerator) != i) return false;
    return true;
}

// Calls visit(name, member) for each listed member, in order. A member whose type declares
// `is_inline` is replaced by its own members.
template <class T, class Visit>
void for_each_field(T& record, Visit visit) {
    [[maybe_unused]] auto names = std::remove_const_t<T>::field_names;
    [[maybe_unused]] const auto take = [&]<class Member>(Member& member) {
        const auto name = pop_name(names);
        if constexpr (requires { Member::is_inline; })
            for_each_field(member, visit);
        else
            visit(name, member);
    };
    std::apply([&](auto&... member) { (take(member), ...); }, record.fields());
}

// Calls visit(part) for each part of a value, however deep, that has the type Part.
template <class Part, class T, class Visit>
void for_each_part(T& value, Visit visit) {
    if constexpr (std::is_same_v<T, Part>) {
        visit(value);
    } else if constexpr (Record<T>) {
        for_each_field(value, [&](auto, auto& member) { for_each_part<Part>(member, visit); });
    } else if constexpr (is_a<T, std::optional>) {
        if (value) for_each_part<Part>(*value, visit);
    } else if constexpr (is_a<T, std::vector>) {
        for (auto& element : value) for_each_part<Part>(element, visit);
    } else if constexpr (is_a<T, std::map>) {
        for (auto& [old_key, element] : std::exchange(value, {})) {
            auto key = old_key;
            for_each_part<Part>(key, visit);
            for_each_part<Part>(value[key] = std::move(element), visit);
        }
    }
}

}  // namespace rdmactl
