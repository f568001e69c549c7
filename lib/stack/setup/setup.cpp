#include "stack/setup/setup.hpp"

#include <ranges>

#include "base/nodeset.hpp"
#include "health/rules.hpp"
#include "host/firmware.hpp"
#include "stack/apply.hpp"
#include "stack/setup/owner.hpp"
#include "stack/setup/plan.hpp"

namespace rdmactl::stack {
namespace {

using health::Obstacle;
using health::Occasion;

// Enough for a fight to end, and for the routes after it.
constexpr int max_rounds = 10;
// The carrier goes a moment after the driver has answered.
constexpr Duration drop_time = 1s;
// An optical module may take most of a minute to train.
constexpr Duration training_time = 60s;
constexpr Duration settling_time = 5s;
// For the recorder to hear of the last drop.
constexpr double news_s = 3;

double uptime_s() {
    return health::Moment::now().uptime_s;
}

void clear_obstacles(health::Ledger& ledger) {
    for (auto& entry : ledger.entries) {
        entry.obstacle = Obstacle::none;
        entry.tries = 0;
    }
}

// Each round looks at the host afresh, since a link that has bounced may have lost its addresses
// and routes, and its firmware may have put a setting back.
class RailSetup {
  public:
    RailSetup(const SetupRequest& request, health::Ledger ledger, const Call& call)
        : request_(request), call_(call), root_(call.root), ledger_(std::move(ledger)) {}

    api::ChangeReply run() && {
        if (const auto done = run_rounds(); !done) failed(done.error());
        reply_.dry_run = request_.dry_run;
        reply_.changed = changes_anything(reply_.steps);
        return std::move(reply_);
    }

  private:
    struct Applied {
        ChangeGroup group;
        StackPlan plan;
    };

    Result<> run_rounds() {
        for (auto& entry : ledger_.entries)
            if (entry.obstacle == Obstacle::in_use) entry.obstacle = Obstacle::none;
        TRY(look());
        if (!is_upkeep()) {
            append(reply_.steps, for_reply(plan_ports_left_alone(differences_, ledger_.keys)));
            append(reply_.findings, doubts_about(ledger_.keys, state_));
        }
        for (int round = 0; round < max_rounds && !call_.deadline.within(2s).passed(); ++round) {
            auto groups = TRY(groups_to_write());
            if (request_.dry_run) {
                for (const auto& group : groups)
                    append(reply_.steps, for_reply(plan_for(group).steps));
                break;
            }
            if (groups.empty()) break;
            const auto disturbs = [](const ChangeGroup& group) {
                return group[0].setting.disturbs();
            };
            if (std::ranges::any_of(groups, disturbs)) {
                std::erase_if(groups, std::not_fn(disturbs));
                TRY(write_and_await_links(groups));
            } else {
                for (const auto& group : groups) finish(TRY(write(group)));
            }
            TRY(look());
        }
        report_what_is_left();
        return store();
    }

    bool is_upkeep() const { return request_.occasion == Occasion::upkeep; }

    void failed(Error error) {
        if (std::exchange(reply_.ok, false)) reply_.error = std::move(error);
    }

    Result<> store() const {
        return request_.dry_run ? Result<>{} : health::write_ledger(root_, ledger_);
    }

    Result<> look() {
        auto devices = host::read_devices(root_, ledger_.keys.ignored_ports);
        TRY(host::require_answers(host::ports_of(devices),
                                  "the settings of the rails were left as they are"));
        state_ = TRY(health::read_network_state(
            root_, host::as_init_sees(root_), std::move(devices), ledger_.keys, ledger_,
            request_.dry_run ? host::CmDirectories::existing : host::CmDirectories::make_missing));
        differences_ = health::find_differences(state_, ledger_.keys, ledger_, request_.occasion);
        update_ledger(ledger_, differences_, state_, request_.occasion);
        return {};
    }

    static StackPlan plan_for(const ChangeGroup& group, Outcome outcome = Outcome::planned) {
        StackPlan plan;
        for (const auto& change : group)
            plan.steps.push_back({action::ChangeSetting{change}, outcome});
        return plan;
    }

    Result<std::vector<ChangeGroup>> groups_to_write() {
        std::vector<ChangeGroup> groups;
        users_.reset();
        for (auto& group : group_changes(differences_)) {
            if (std::ranges::any_of(
                    group, [](const auto& one) { return one.obstacle != Obstacle::none; }) ||
                gives_up(group) || (group[0].setting.disturbs() && TRY(is_refused(group))))
                continue;
            groups.push_back(std::move(group));
        }
        return groups;
    }

    bool gives_up(const ChangeGroup& group) {
        const auto lost = std::ranges::find_if(group, [this](const auto& one) {
            return is_a_fight(ledger_, one, state_, uptime_s());
        });
        if (lost == group.end()) return false;
        note_obstacle(ledger_, *lost, state_, Obstacle::put_back,
                      likely_owner(root_, lost->setting, state_));
        has_news_ = true;
        return true;
    }

    // A refused reload is not made good behind the administrator's back. A lost setting is.
    Result<bool> is_refused(const ChangeGroup& group) {
        if (!users_) users_ = TRY(request_.observe_users());
        const auto& netdev = group[0].setting.netdev;
        const auto blockers = users_of_link(*users_, devices_on(netdev));
        if (blockers.empty()) return false;
        for (const auto& change : group) {
            const auto* const entry = ledger_.find(change.setting);
            const bool was_in_effect = entry != nullptr && contains(entry->ours, change.to);
            note_obstacle(ledger_, change, state_,
                          request_.occasion == Occasion::command && !was_in_effect
                              ? Obstacle::deferred
                              : Obstacle::in_use);
        }
        if (is_upkeep()) return true;
        append(reply_.steps, for_reply(plan_for(group, Outcome::kept).steps));
        add_all_new(reply_.blockers, api::Blockers(blockers.begin(), blockers.end()),
                    &api::Blocker::message);
        add_new(busy_, netdev);
        return true;
    }

    // With those of their virtual functions, whose links follow.
    LinkDevices devices_on(const std::string& netdev) const {
        LinkDevices found;
        const auto& carried = state_.interface(netdev).carried;
        for (const auto& device : state_.devices) {
            if (std::ranges::none_of(device.ports, [&](const host::Port& port) {
                    return contains(carried, port.netdev) ||
                           contains(state_.interface(port.netdev).carried, netdev);
                }))
                continue;
            found.names.push_back(device.name);
            for (const auto& address : host::virtual_functions_of(root_, device)) {
                const auto own = std::ranges::find(state_.devices, address, &host::Device::pci);
                if (own != state_.devices.end())
                    found.names.push_back(own->name);
                else if (host::is_lent(root_, address))
                    found.lent_functions.push_back(address);
            }
        }
        return found;
    }

    Result<Applied> write(const ChangeGroup& group) {
        for (const auto& change : group) note_try(ledger_, change, state_, uptime_s());
        TRY(store());
        Applied applied{group, plan_for(group)};
        if (!apply(applied.plan, OnFailure::roll_back, call_, nullptr)) undo(applied.plan.steps);
        return applied;
    }

    void finish(const Applied& applied) {
        for (size_t i = 0; i < applied.group.size(); ++i) {
            const auto& change = applied.group[i];
            const auto& step = applied.plan.steps[i];
            if (step.outcome == Outcome::done) note_success(ledger_, change);
            if (step.outcome != Outcome::failed) continue;
            // The network manager may have changed the interface while we wrote its routes.
            if (!change.setting.disturbs() && ledger_.find(change.setting)->tries == 1) return;
            note_obstacle(ledger_, change, state_, Obstacle::failed, step.cause);
            has_news_ = true;
            if (change.takes_back)
                failed(
                    {Code::setting_lost, strf("on {}, {}", change.setting.subject(), step.cause)});
        }
        append(reply_.steps, for_reply(applied.plan.steps));
    }

    // All links train side by side, but for the members of a bond, which must keep one.
    Result<> write_and_await_links(const std::vector<ChangeGroup>& groups) {
        TRY(expect_bounces_for(to_seconds(call_.deadline.left())));
        std::vector<Applied> training;
        Strings weakened_bonds;
        for (const auto& group : groups) {
            const auto& own = state_.interface(group[0].setting.netdev).link.interface;
            if (own.is_member && (contains(weakened_bonds, own.master) ||
                                  call_.deadline.left() < training_time / 2)) {
                fail_at({group, plan_for(group, Outcome::skipped)}, 0,
                        "its bond could have been left without a link");
                continue;
            }
            training.push_back(TRY(write(group)));
            if (own.is_member && !await_links(std::exchange(training, {})))
                weakened_bonds.push_back(own.master);
        }
        await_links(std::move(training));
        return expect_bounces_for(news_s);
    }

    Result<> expect_bounces_for(double seconds) const {
        auto marker = host::read_marker(root_);
        marker.bounce_ends_s = uptime_s() + seconds;
        return host::write_marker(root_, marker);
    }

    // False if one did not come back, and its settings were undone.
    bool await_links(std::vector<Applied> all) {
        if (all.empty()) return true;
        call_.progress("waiting for the links");
        call_.deadline.pause(drop_time);
        std::vector<host::NetLink> links;
        // Whether each interface of the group has again what it had.
        const auto has_regained = [&](const Applied& applied, const auto& measure) {
            return std::ranges::all_of(links, [&](const host::NetLink& now) {
                const auto& name = now.interface.name;
                return !contains(state_.interface(applied.group[0].setting.netdev).carried, name) ||
                       measure(now) >= measure(state_.interface(name).link);
            });
        };
        const auto await = [&](Deadline deadline, const auto& measure) {
            return wait_until(
                deadline,
                [&] {
                    links = host::read_addresses().and_then(host::read_links).value_or(links);
                    return std::ranges::all_of(
                        all, [&](const Applied& one) { return has_regained(one, measure); });
                },
                100ms);
        };
        const auto carrier = [](const host::NetLink& one) { return one.interface.carrier; };
        const bool are_back = await(call_.deadline.most().within(training_time), carrier);
        // LACP and the network manager need a moment more.
        if (are_back)
            await(call_.deadline.most().within(settling_time), [](const host::NetLink& one) {
                return one.interface.addresses.size() + (one.is_backup ? 0 : 1);
            });
        for (auto& applied : all) {
            const bool was_written = applied.plan.steps.back().outcome == Outcome::done;
            if (has_regained(applied, carrier) || !was_written) {
                finish(applied);
                continue;
            }
            undo(applied.plan.steps);
            fail_at(applied, applied.group.size() - 1, "the link did not come back with it");
        }
        return are_back;
    }

    void fail_at(Applied applied, size_t step, const char* why) {
        applied.plan.steps[step].outcome = Outcome::failed;
        applied.plan.steps[step].cause = why;
        finish(applied);
    }

    // Twice, because a VLAN takes a larger MTU back only after its parent.
    void undo(Steps& steps) const {
        for (int pass = 0; pass < 2; ++pass)
            for (auto& step : std::views::reverse(steps)) {
                StackPlan back{.steps = {{*inverse_of(step)}}};
                if (step.outcome == Outcome::done &&
                    apply(back, OnFailure::carry_on, call_, nullptr))
                    step.outcome = Outcome::undone;
            }
    }

    void report_what_is_left() {
        if (!busy_.empty())
            failed({Code::module_in_use,
                    strf("{} is in use, so its link was left as it is", fold_nodeset(busy_))});
        if (is_upkeep() && !has_news_) return;
        auto facts = health::describe_differences(
            health::find_differences(state_, ledger_.keys, ledger_, request_.occasion), state_,
            ledger_.keys, ledger_);
        std::erase_if(facts.unmet, [this](const health::UnmetSetting& one) {
            return one.obstacle == Obstacle::deferred ||
                   (request_.dry_run && one.obstacle == Obstacle::none);
        });
        for (const auto& finding : health::lost_settings({.setup = facts})) {
            if (finding.is_error()) failed(to_error(finding));
            reply_.findings.push_back(finding);
        }
    }

    const SetupRequest& request_;
    const Call& call_;
    const Root& root_;
    health::Ledger ledger_;
    health::NetworkState state_;
    health::Differences differences_;
    std::optional<HostState> users_;
    Strings busy_;           // interfaces
    bool has_news_ = false;  // of a setting that we have given up
    api::ChangeReply reply_;
};

health::Ledger with_keys_of(const Root& root, const config::Config& config) {
    auto ledger = health::read_ledger(root);
    ledger.keys = health::SetupKeys::of(config, ledger.keys);
    clear_obstacles(ledger);
    return ledger;
}

}  // namespace

Result<> adopt_keys(const Root& root, const config::Config& config) {
    return health::write_ledger(root, with_keys_of(root, config));
}

api::ChangeReply set_up_rails(const SetupRequest& request, const config::Config& config,
                              const Call& call) {
    auto ledger = request.occasion == Occasion::upkeep ? health::read_ledger(call.root)
                                                       : with_keys_of(call.root, config);
    if (ledger.keys.empty() && ledger.entries.empty() &&
        host::read_routing().value_or(host::Routing{}).rail_tables.empty())
        return {.dry_run = request.dry_run};
    return RailSetup(request, std::move(ledger), call).run();
}

}  // namespace rdmactl::stack
