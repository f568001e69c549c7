#include "api/history.hpp"

namespace rdmactl::api {

std::string users_text(const std::vector<PortUser>& users) {
    Strings texts;
    for (const auto& alike : grouped(users, [](const PortUser& one) {
             return std::tuple(one.user, one.command, one.job_id, one.container);
         })) {
        const auto& first = alike[0];
        Strings details{first.command, strf("pid {}", first.pid)};
        if (alike.size() > 1) details.back() += strf(" and {} more", alike.size() - 1);
        if (first.job_id) details.push_back("job " + *first.job_id);
        if (first.container) details.push_back("container " + *first.container);
        texts.push_back(strf("{} ({})", first.user, join(details)));
    }
    return join(texts);
}

}  // namespace rdmactl::api
