#include "monitor/record/coverage.hpp"

#include <fcntl.h>

#include "health/recording.hpp"

namespace rdmactl::monitor {
namespace {

constexpr const char* life_file = "/run/rdmactl/recorder/alive.json";

}  // namespace

std::optional<SignOfLife> read_sign_of_life(const Root& root) {
    const auto sign = from_json<SignOfLife>(root.attribute(life_file));
    return sign ? std::optional(*sign) : std::nullopt;
}

LifeSigns::LifeSigns(const Root& root) {
    std::ignore = root.make_directories(health::recorder_directory);
    file_.reset(open(root.path(life_file).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, public_mode));
}

void LifeSigns::give(const std::optional<SignOfLife>& sign) const {
    const auto text = strf("{:127}\n", sign ? to_json(*sign) : "");
    std::ignore = pwrite(file_.get(), text.data(), text.size(), 0);
}

std::vector<api::Gap> gaps_in(Span asked, std::vector<Span> spans) {
    std::ranges::sort(spans);
    spans.emplace_back(asked.second, asked.second);
    std::vector<api::Gap> gaps;
    auto covered = asked.first;
    for (const auto& [began, ended] : spans) {
        if (const auto next = std::min(began, asked.second); next > covered)
            gaps.push_back({covered, next});
        covered = std::max({covered, began, ended});
    }
    return gaps;
}

}  // namespace rdmactl::monitor
