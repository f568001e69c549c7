// What could not be read never makes a host healthy, and never makes it unhealthy.

#include "health/verdict.hpp"

#include <gmock/gmock.h>

#include <random>

#include "fake_facts.hpp"
#include "health/profile.hpp"

namespace rdmactl::health {
namespace {

// Two rails, of which the second is dead.
Facts one_dead_rail(const std::string& settings) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1}.add(tree);
    FakeAdapter{.name = "mlx5_1", .slot = 2, .state = "1: DOWN"}.add(tree);
    return facts_of(tree, settings);
}

Verdict verdict_with(const std::string& settings) {
    return assess(one_dead_rail(settings)).verdict();
}

TEST(Verdict, ATypoInWhatIsExpectedDecidesNothing) {
    EXPECT_EQ(verdict_with(""), Verdict::healthy);
    EXPECT_EQ(verdict_with("EXPECT_PORTS=2"), Verdict::unhealthy);
    for (const auto* const typo : {"EXPECT_PORTS=“2”", "EXPECT_PORTS 2", "EXPECT_PORT=2",
                                   "EXPECT-PORTS=2", "EXPCET_PORTS 2", "EXPECT_PORTS=\"2"})
        EXPECT_EQ(verdict_with(typo), Verdict::undecided) << typo;
}

TEST(Verdict, AnUnrelatedBadLineChangesNothing) {
    for (const std::string line : {"LOG_LEVEL=loud\n", "MLX5_LOAD=yes\n", "rubbish\n"}) {
        EXPECT_EQ(verdict_with(line), Verdict::healthy) << line;
        EXPECT_EQ(verdict_with(line + "EXPECT_PORTS=2"), Verdict::unhealthy) << line;
    }
}

TEST(Verdict, ASubnetThatCannotBeAskedIsUndecidedUnlessByDesign) {
    auto facts = one_dead_rail("");
    facts.subnet_errors["mlx5_0/1"] = {Code::module_not_loaded, "ib_umad is not loaded"};
    EXPECT_EQ(assess(facts).verdict(), Verdict::undecided);
    EXPECT_THAT(assess(facts).of(Check::subnet_manager).at(0).message,
                testing::HasSubstr("ib_umad"));
    facts.subnet_errors["mlx5_0/1"].code = Code::unsupported;  // as for a virtual function
    EXPECT_EQ(assess(facts).verdict(), Verdict::healthy);
    facts.subnets["mlx5_0/1"] = {.master = mad::Manager{}, .neighbour_is_silent = true};
    EXPECT_EQ(assess(facts).verdict(), Verdict::undecided);
    facts.config->add_file("f", "EXPECT_RATE=200");
    EXPECT_EQ(assess(facts).verdict(), Verdict::healthy);
}

TEST(Verdict, ABaselineWithoutAdaptersCannotBeUsed) {
    const TempTree tree{{baseline_file, R"({"format":1})"}};
    EXPECT_THAT(load_baseline(tree.root()).error().message, testing::HasSubstr("no adapter"));
}

class RandomHost {
  public:
    explicit RandomHost(unsigned seed) : random_(seed) {
        for (int slot = 0; slot < 3; ++slot)
            FakeAdapter{.name = strf("mlx5_{}", slot),
                        .slot = slot + 1,
                        .link_layer = pick({"InfiniBand", "Ethernet"}),
                        .state = pick({"4: ACTIVE", "4: ACTIVE", "4: ACTIVE", "1: DOWN"}),
                        .rate = pick({"200 Gb/sec", "200 Gb/sec", "50 Gb/sec"})}
                .add(tree_);
        for (const auto& choices : {Strings{"EXPECT_PORTS=2", "EXPECT_PORTS=mlx5_1"},
                                    {"IGNORE_PORTS=mlx5_2", "IGNORE_PORTS='mlx5_*'"},
                                    {"EXPECT_RATE=200", "EXPECT_RATE=50"},
                                    {"SOFT_ROCE=eth9"},
                                    {"LOG_LEVEL=debug"}})
            if (random_() % 2 == 0) lines.push_back(pick(choices));
    }

    Facts facts(const Strings& settings) {
        auto facts = facts_of(tree_, join(settings, "\n"));
        // The source of the devices has applied IGNORE_PORTS.
        facts.modules.emplace();
        for (const auto& port : facts.ports())
            if (port.transport == host::Transport::infiniband)
                facts.subnets[port.label()] = {
                    .master = mad::Manager{},
                    .link = mad::Link{{port.rate_gbps < 200 ? 1 : 4, mad::Speed::hdr},
                                      {4, mad::Speed::hdr}}};
        return facts;
    }

    std::string damaged(std::string line) {
        const auto equals = line.find('=');
        switch (random_() % 5) {
        case 0: return line.replace(equals, 1, " ");
        case 1: return line.insert(equals + 1, "“") + "”";
        case 2: return line.insert(equals + 1, "\"");
        case 3: return line.erase(random_() % equals, 1);
        default: return line + "$(x)";
        }
    }

    Strings lines;

  private:
    std::string pick(const Strings& choices) { return choices[random_() % choices.size()]; }

    TempTree tree_;
    std::mt19937 random_;
};

void expect_no_flip(Verdict whole, const Facts& less, const std::string& what) {
    const auto verdict = assess(less).verdict();
    EXPECT_TRUE(verdict == whole || verdict == Verdict::undecided)
        << what << " turns " << name_of(whole) << " into " << name_of(verdict);
}

TEST(Verdict, NoLossOfASourceOrOfAKeyTurnsOneAnswerIntoTheOther) {
    const std::pair<Source, void (*)(Facts&)> losses[] = {
        {hardware_source(), [](Facts& facts) { facts.hardware.reset(); }},
        {modules_source(), [](Facts& facts) { facts.modules.reset(); }},
        {counters_source(), [](Facts& facts) { facts.counters.clear(); }},
        {subnet_source({}), [](Facts& facts) { facts.subnets.clear(); }}};
    std::map<Verdict, int> seen;
    for (unsigned seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(strf("seed {}", seed));
        RandomHost host(seed);
        const auto facts = host.facts(host.lines);
        const auto whole = assess(facts).verdict();
        ++seen[whole];
        for (auto [source, take_away] : losses) {
            auto less = facts;
            take_away(less);
            source.read = [](const Facts&, const Call&) {
                return Result<Facts>(fail_errno("", EIO));
            };
            gather_here(less, {source}, {});
            expect_no_flip(whole, less, "losing " + source.name);
        }
        for (size_t index = 0; index < host.lines.size(); ++index) {
            auto lines = host.lines;
            lines[index] = host.damaged(lines[index]);
            expect_no_flip(whole, host.facts(lines), lines[index]);
        }
    }
    EXPECT_GT(seen[Verdict::healthy], 5);
    EXPECT_GT(seen[Verdict::unhealthy], 5);
    EXPECT_EQ(seen[Verdict::undecided], 0);
}

}  // namespace
}  // namespace rdmactl::health
