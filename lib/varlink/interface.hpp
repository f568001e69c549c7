// The Varlink interface definition, derived from the request and reply types.
#pragma once

#include "varlink/method.hpp"

namespace rdmactl::varlink {

class Interface {
  public:
    template <class Request, class Reply>
    void add(const Method<Request, Reply>& method) {
        add_method(method.name, method.summary, members<Request>(), members<Reply>());
    }

    std::string text();

  private:
    template <class T>
    Strings members() {
        Strings found;
        const T record{};
        for_each_field(record, [&]<class Member>(std::string_view name, const Member&) {
            found.push_back(strf("{}: {}", name, type<Member>()));
        });
        return found;
    }

    template <class T>
    std::string type() {
        if constexpr (Record<T>)
            return add_type(T::type_name, members<T>());
        else if constexpr (is_a<T, std::optional>)
            return "?" + type<typename T::value_type>();
        else if constexpr (is_a<T, std::vector>)
            return "[]" + type<typename T::value_type>();
        else if constexpr (is_a<T, std::map>)
            return "[string]" + type<typename T::mapped_type>();
        else if constexpr (std::is_same_v<T, RawJson>)
            return "object";
        else if constexpr (std::is_same_v<T, bool>)
            return "bool";
        else if constexpr (std::is_integral_v<T>)
            return "int";
        else if constexpr (std::is_floating_point_v<T>)
            return "float";
        else
            return "string";  // enums too, so that adding a value breaks no client
    }

    std::string add_type(std::string_view name, const Strings& members);
    void add_method(std::string_view name, std::string_view summary, Strings in, Strings out);

    std::map<std::string, std::string> types_;
    std::string methods_;
};

// The definition that every Varlink service offers.
std::string_view service_interface();

}  // namespace rdmactl::varlink
