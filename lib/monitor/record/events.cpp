#include "monitor/record/events.hpp"

namespace rdmactl::monitor {
namespace {

constexpr size_t max_users = 14;

bool is_alike(const api::PortUser& a, const api::PortUser& b) {
    return a.uid == b.uid && a.job_id == b.job_id && a.container == b.container;
}

// The last one that another already stands for, or else the very last.
void drop_one_user(StoredEvent& event) {
    auto& users = event.users;
    auto dropped = users.end() - 1;
    for (auto one = users.begin(); one != users.end(); ++one)
        if (std::any_of(users.begin(), one, [&one](auto& other) { return is_alike(other, *one); }))
            dropped = one;
    users.erase(dropped);
    event.has_more_users = true;
}

}  // namespace

bool add_users(StoredEvent& event, const PortUsers& users) {
    const auto before = to_json(event);
    for (const auto& user : users) {
        if (std::ranges::any_of(event.users, [&user](const api::PortUser& known) {
                return known.pid == user.pid && is_alike(known, user);
            }))
            continue;
        event.users.push_back(user);
        if (event.users.size() > max_users) drop_one_user(event);
    }
    return to_json(event) != before;
}

void absorb(StoredEvent& later, const StoredEvent& earlier) {
    later.began = std::min(later.began, earlier.began);
    later.count += earlier.count;
    later.has_more_users = later.has_more_users || earlier.has_more_users;
    add_users(later, earlier.users);
}

std::string fitted_json(StoredEvent event, size_t size) {
    constexpr size_t max_text = 400;
    for (auto* const text : {&event.message, &event.confidential})
        text->resize(std::min(text->size(), max_text));
    while (true) {
        if (auto json = to_json(event); json.size() <= size) return json;
        if (!event.users.empty()) {
            drop_one_user(event);
            continue;
        }
        auto& longest =
            *std::ranges::max({&event.message, &event.confidential, &event.port, &event.netdev}, {},
                              [](const std::string* text) { return text->size(); });
        longest.resize(longest.size() / 2);
    }
}

}  // namespace rdmactl::monitor
