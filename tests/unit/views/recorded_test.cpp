// Properties of the verdict, over the snapshots that were recorded in the lab.

#include <gmock/gmock.h>

#include <random>

#include "health/verdict.hpp"
#include "views/snapshot/snapshot.hpp"

namespace rdmactl::snapshot {
namespace {

using health::Facts;

constexpr const char* release_folder = SOURCE_DIRECTORY "/tests/release/stored/0.2.0/snapshots";

// The text of each, by name.
std::map<std::string, std::string> recordings() {
    std::map<std::string, std::string> found;
    for (const auto* const folder : {release_folder, SOURCE_DIRECTORY "/tests/cases"})
        for (const auto& name : Root{}.list(folder))
            if (const auto path = strf("{}/{}", folder, name); name.ends_with(".json"))
                found[path] = Root{}.read(path).value();
    return found;
}

Facts facts_in(const std::string& text) {
    return parse(text).value().all_facts();
}

void expect_no_flip(const Facts& whole, const Facts& less, const std::string& what) {
    const auto before = health::assess(whole);
    const auto after = health::assess(less);
    if (before.verdict() != Verdict::healthy) {
        EXPECT_NE(after.verdict(), Verdict::healthy) << what;
    } else {
        for (const auto& fault : after.draining()) ADD_FAILURE() << what << ": " << fault.message;
    }
}

// As when the source of each chosen member has failed. That of rdma.conf cannot.
template <class Choose>
Facts without(Facts facts, Strings& lost, Choose is_chosen) {
    for_each_field(facts, [&](std::string_view name, auto& member) {
        if (name == "unread" || name == "config" || !is_chosen(name)) return;
        member = {};
        lost.emplace_back(name);
    });
    for (const auto& name : lost) facts.unread.push_back({.source = name});
    return facts;
}

TEST(Recorded, NoLossOfSourcesMakesAHostHealthyOrDrainsIt) {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run must be the same
    std::map<Verdict, int> seen;
    for (const auto& [name, text] : recordings()) {
        const auto whole = facts_in(text);
        ++seen[health::assess(whole).verdict()];
        const auto check = [&, &name = name](auto is_chosen) {
            Strings lost;
            const auto less = without(whole, lost, is_chosen);
            if (!lost.empty()) expect_no_flip(whole, less, strf("{} without {}", name, join(lost)));
        };
        for (const auto& member : split(Facts::field_names, ", "))
            check([&member](std::string_view one) { return one == member; });
        for (int round = 0; round < 8; ++round)
            check([&random](auto) { return random() % 4 == 0; });
    }
    EXPECT_GT(seen[Verdict::healthy], 3);
    EXPECT_GT(seen[Verdict::unhealthy], 10);
}

std::string damaged(std::string line, std::mt19937& random) {
    const auto equals = line.find('=');
    switch (random() % 4) {
    case 0: return line.replace(equals, 1, " ");
    case 1: return line.insert(equals + 1, "“") + "”";
    case 2: return line.erase(random() % equals, 1);
    default: return line + "$(x)";
    }
}

TEST(Recorded, NoDamagedKeyMakesAHostHealthyOrDrainsIt) {
    std::mt19937 random(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run must be the same
    for (const auto& [name, text] : recordings()) {
        const auto whole = facts_in(text);
        // Its bad lines are not recorded, so its file cannot be written again.
        if (!whole.settings().findings().empty()) continue;
        for (const auto& victim : config::all_keys()) {
            const bool is_given = whole.settings().is_given(victim.key);
            if (!is_given && random() % 8 != 0) continue;
            Strings lines;
            for (const auto& key : config::all_keys()) {
                const auto line = strf("{}='{}'", key.name, whole.settings().text(key.key));
                if (key.key == victim.key)
                    lines.push_back(damaged(line, random));
                else if (whole.settings().is_given(key.key))
                    lines.push_back(line);
            }
            auto less = whole;
            less.config.emplace().add_file("rdma.conf", join(lines, "\n"));
            expect_no_flip(whole, less, strf("{} with {}", name, join(lines, "; ")));
        }
    }
}

// A member that is renamed in C++ would otherwise be dropped from stored files in silence.
TEST(Recorded, EveryKeyOfASnapshotIsStillRead) {
    // The grades that format 1 stored with the memlock limits, and the monitor's last readings of a
    // port, of which only the rises were ever judged.
    const auto migrated = split(
        "ok registration severity where seen_s virtual_function carrier_down_count link_downed "
        "out_of_seq_request rcvd_seq_err");
    for (const auto& [name, text] : recordings()) {
        const auto again = to_json(parse(text).value());
        for (auto line : lines_of(text)) {
            line = trim(line);
            const auto end = line.find("\":");
            if (!line.starts_with('"') || end == std::string_view::npos) continue;
            const auto key = line.substr(0, end + 2);
            EXPECT_TRUE(mentions(again, key) || contains(migrated, trim(key, "\":")))
                << name << ": " << key;
        }
    }
}

TEST(Recorded, MemlockIsJudgedByTodaysRules) {
    auto facts = facts_in(Root{}.read(strf("{}/roce-healthy.json", release_folder)).value());
    facts.memlock.value().evidence = {
        {{Code::memlock_low, "a login gets 1 GiB"}, 1 << 30, health::LimitReach::everyone}};
    facts.memlock->need_is_stated = false;
    EXPECT_EQ(health::assess(facts).verdict(), Verdict::healthy);
    facts.memlock->need_is_stated = true;
    EXPECT_EQ(health::assess(facts).draining().at(0).code, Code::memlock_low);
}

TEST(Recorded, ASubnetThatFormat1CouldNotAskIsUnread) {
    const auto text = Root{}.read(strf("{}/infiniband-healthy.json", release_folder)).value();
    const auto facts =
        facts_in(replace_all(text, R"("local_manager":)",
                             R"("error":{"code":"system","message":"no umad"},"local_manager":)"));
    EXPECT_TRUE(facts.subnets.empty());
    EXPECT_EQ(health::assess(facts).verdict(), Verdict::undecided);
    EXPECT_THAT(health::evaluate(facts).at(0).message, testing::HasSubstr("no umad"));
}

TEST(Recorded, AnUnknownEnumeratorIsNeverTheDefault) {
    const auto text = Root{}.read(strf("{}/roce-healthy.json", release_folder)).value();
    EXPECT_THAT(parse(replace_all(text, R"("roce")", R"("ultra")")).error().message,
                testing::HasSubstr("transport"));
    EXPECT_EQ(from_json<Finding>(R"({"code":"of_a_later_release"})").value().code, Code::unknown);
    EXPECT_FALSE(from_json<Finding>(R"({"severity":"notice"})"));
}

// Fields in place of prose: a script runs `fix.command`, and never has to guess from `remedy`.
TEST(Recorded, AFixIsItsRemedy) {
    int fixes = 0;
    for (const auto& [name, text] : recordings())
        for (const auto& finding : health::evaluate(facts_in(text))) {
            if (!finding.remedy.fix) continue;
            ++fixes;
            EXPECT_EQ(finding.remedy.fix->command, finding.remedy.text) << name;
            EXPECT_FALSE(mentions(finding.remedy.text, "NETDEV")) << name;
        }
    EXPECT_GT(fixes, 5);
}

}  // namespace
}  // namespace rdmactl::snapshot
