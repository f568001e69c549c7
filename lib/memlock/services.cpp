#include "memlock/services.hpp"

#include "memlock/memlock.hpp"

namespace rdmactl::memlock {
namespace {

using api::ServiceRole;

constexpr Duration systemd_timeout = 10s;
constexpr int max_slurm_includes = 64;

struct Launcher {
    const char* unit;
    const char* command;  // to find it where systemd knows of no main process
};
constexpr Launcher known_launchers[] = {{"slurmd", "slurmd"},        {"pbs", "pbs_mom"},
                                        {"pbs_mom", "pbs_mom"},      {"lsfd", "sbatchd"},
                                        {"lsfd-sbatchd", "sbatchd"}, {"containerd", "containerd"},
                                        {"docker", "dockerd"},       {"crio", "crio"},
                                        {"kubelet", "kubelet"}};

void apply_pam(Service& service, const User& user, const Root& root, Logins& logins) {
    const LoginPath login_path{service.pam_name, read_stack(root, service.pam_name), service.limit};
    if (service.pam_name.empty() || !login_path.applies_limits() || !logins.prepare(login_path))
        return;
    const auto limit = logins.resolve(login_path, user).limit;
    if (limit.soft.place == service.limit.soft.place && limit.same_as(service.limit)) return;
    if (const auto& own = service.limit.soft; own.place.line != 0)
        service.overrides.push_back(strf("{} ({})", own.place.text(), own.text()));
    service.limit = limit;
    service.loaded.reset();
    service.by_pam = true;
}

void apply_pam(Service& service, const Root& root, Logins& logins) {
    if (service.pam_name.empty() || service.user.empty()) return;
    auto name = service.user;
    if (const auto parts = split(service.name, "@."); name == "%i" && parts.size() == 3)
        name = parts[1];
    if (const auto user = logins.users().find(name)) {
        service.user = user->name;
        apply_pam(service, *user, root, logins);
    }
}

// slurmstepd opens a session of the PAM service "slurm" for each job's user.
void apply_slurm_pam(Service& service, const User& user, const Root& root, Logins& logins) {
    if (!sets_limits_by_pam(root, service.name)) return;
    auto jobs = service;
    jobs.pam_name = "slurm";
    if (service.live) jobs.limit = service.live->limit;
    apply_pam(jobs, user, root, logins);
    jobs.others_get_more = user.name.empty() &&
                           !logins.exceptions(Domain::parse("*"), 0, jobs.limit.soft.bytes).empty();
    if (!jobs.by_pam && !jobs.others_get_more) return;
    service = std::move(jobs);
    service.user = user.name;
    service.by_pam = service.jobs_use_pam = true;
}

void scan_slurm(const Root& root, const std::string& file, int& budget, api::SlurmLimit& slurm) {
    if (--budget < 0) return;
    const auto text = root.read(file).value_or("");
    Place place{file};
    for (const auto line : lines_of(text)) {
        ++place.line;
        const auto code = line.substr(0, line.find('#'));
        const auto words = split(to_lower(code), " \t\r=,\"");
        if (words.size() < 2) continue;
        const bool listed = contains(words, "memlock") || contains(words, "all");
        if (words[0] == "usepam")
            slurm.uses_pam = contains(Strings{"1", "yes", "true", "up"}, words[1]);
        if (words[0] == "propagateresourcelimits") slurm = {listed, place.text(), slurm.uses_pam};
        if (words[0] == "propagateresourcelimitsexcept")
            slurm = {!listed, place.text(), slurm.uses_pam};
        if (words[0] != "include") continue;
        const auto path = split(code).back();
        scan_slurm(root, path.starts_with('/') ? path : parent_of(file) + "/" + path, budget,
                   slurm);
    }
}

}  // namespace

Services::Services(const Tree& tree, const Call& call) : tree_(tree), caller_(call.uid) {
    if (tree.root.is_live())
        if (auto systemd = host::Systemd::connect(call.deadline.within(systemd_timeout)))
            systemd_.emplace(std::move(*systemd));
    defaults_ = {read_manager(tree, built_in_default(tree.root)), ServiceRole::default_};
    const auto loaded = ask("", "DefaultLimitMEMLOCK");
    if (!loaded || loaded->same_as(defaults_.limit)) return;
    // Distributions change the built-in value, so systemd knows that one best.
    if (defaults_.is_default && tree.edits.empty())
        defaults_.limit = *loaded;
    else
        defaults_.loaded = loaded;
}

std::optional<Limit> Services::ask(const std::string& unit, const std::string& property) {
    if (!systemd_) return std::nullopt;
    const auto hard = systemd_->number(unit, property.c_str());
    const auto soft = systemd_->number(unit, (property + "Soft").c_str());
    if (!hard || !soft) return std::nullopt;
    return Limit::of(*soft, *hard, {unit.empty() ? "systemd's default" : unit});
}

// The daemon is root, and must not show one user's processes to another.
std::optional<Process> Services::visible_process(pid_t pid) const {
    auto process = read_process(tree_.root, pid);
    if (!process || (caller_ != 0 && process->uid != 0 && process->uid != caller_)) return {};
    return std::move(*process);
}

Service Services::read(const std::string& unit, ServiceRole role) {
    Service service{read_unit(tree_, unit, defaults_.limit), role};
    if (service.privileged) {
        service.limit = pid1_limit(tree_.root);
        service.limit.soft.place = service.limit.hard.place = {
            strf("PID 1, because of the + in {}", service.privileged->text())};
    }
    if (!service.found || !systemd_ || mentions(unit, "@.")) return service;
    const auto& name = service.name;
    if (const auto pid = systemd_->number(name, "MainPID").value_or(0); pid > 0)
        service.live = visible_process(static_cast<pid_t>(pid));
    const auto loaded = ask(name, "LimitMEMLOCK");
    if (!loaded || service.privileged || loaded->same_as(service.limit)) return service;
    if (!tree_.edits.empty() || (service.is_default && defaults_.loaded) ||
        systemd_->number(name, "NeedDaemonReload") == 1)
        service.loaded = loaded;
    else
        service.limit = *loaded;
    return service;
}

Result<Service> Services::named(const std::string& unit, Logins& logins, const User& user) {
    auto service = read(TRY(find_service(tree_, unit)), ServiceRole::named);
    apply_pam(service, tree_.root, logins);
    apply_slurm_pam(service, user, tree_.root, logins);
    return service;
}

std::optional<Service> Services::user_manager(const User& user, Logins& logins) {
    const auto instance = user.name.empty() ? "" : std::to_string(user.uid);
    auto service = read(strf("user@{}.service", instance), ServiceRole::user_manager);
    if (!service.found) return std::nullopt;
    apply_pam(service, user, tree_.root, logins);
    return service;
}

std::vector<Service> Services::launchers(Logins& logins, const User& user) {
    Strings commands;
    for (const auto& launcher : known_launchers) commands.emplace_back(launcher.command);
    std::map<std::string, pid_t> running;
    if (tree_.root.is_live()) running = find_daemons(tree_.root, commands);

    std::vector<Service> found;
    for (const auto& launcher : known_launchers) {
        auto service = read(strf("{}.service", launcher.unit), ServiceRole::launcher);
        if (!service.found) continue;
        if (const auto pid = running.find(launcher.command); pid != running.end()) {
            auto process = visible_process(pid->second);
            if (!service.live && process && process->unit == service.name)
                service.live = std::move(process);
            if (service.live) running.erase(pid);
        }
        apply_pam(service, tree_.root, logins);
        apply_slurm_pam(service, user, tree_.root, logins);
        found.push_back(std::move(service));
    }
    // What is left was started by hand, or by another service.
    for (const auto& [command, pid] : running) {
        const auto process = visible_process(pid);
        if (!process) continue;
        Service service{{command, false, process->limit}};
        service.live = process;
        found.push_back(std::move(service));
    }
    return found;
}

Result<std::string> find_service(const Tree& tree, const std::string& unit) {
    const auto name = TRY(host::unit_name(unit));
    const auto* const list = "systemctl list-unit-files --type=service";
    if (!name.ends_with(".service")) return fail(Code::usage, name + " is not a service", list);
    auto config = read_unit(tree, name, {});
    if (config.found) return std::move(config.name);
    return fail(Code::not_found, strf("there is no unit {}, or it is masked", name), list);
}

api::ServiceLimit describe(const Service& service) {
    const auto& [soft, hard] = service.limit;
    api::ServiceLimit row{service.name, service.role,      soft.size(),
                          hard.size(),  soft.place.text(), service.overrides};
    if (service.by_pam) row.source += ", through PAM";
    if (service.loaded) row.source += ", not yet loaded";
    if (service.live) {
        row.live_soft_bytes = service.live->limit.soft.size();
        row.live_hard_bytes = service.live->limit.hard.size();
    }
    return row;
}

Remedy remedy_for(const Service& service, Bytes need) {
    if (!service.found) return raise_live_limit(strf("$(pidof -s {})", service.name), need);
    if (service.privileged)
        return strf("Remove the + from ExecStart= in {}: it makes systemd skip LimitMEMLOCK=.",
                    service.privileged->text());
    if (service.jobs_use_pam) return set_limit_fix(need, "--user", service.user);
    const auto& soft = service.limit.soft;
    Strings steps;
    Remedy ours;
    if (soft.bytes >= need) {
        if (service.loaded) ours = own_fix({{"systemctl", "daemon-reload"}});
    } else if (service.by_pam) {
        ours = set_limit_fix(need, "--user", service.user);
    } else {
        if (!service.is_default && parent_of(soft.place.file).ends_with(".d") &&
            base_name(soft.place.file) > our_drop_in)
            steps.push_back(soft.place.comment_out());
        ours = set_limit_fix(need, "--unit", service.name);
    }
    const bool restarts = service.live && service.live->limit.soft.bytes < need;
    if (steps.empty() && !restarts && ours.fix) return ours;
    if (ours.fix) steps.push_back(ours.text);
    if (restarts) steps.push_back("systemctl restart " + shell_quote(service.name));
    return persistent_fix(join(steps, " && "), restarts ? Jobs::disturbed : Jobs::undisturbed);
}

bool sets_limits_by_pam(const Root& root, const std::string& unit) {
    return unit == "slurmd.service" && read_slurm(root).value_or(api::SlurmLimit{}).uses_pam &&
           !read_stack(root, "slurm").calls.empty();
}

std::optional<api::SlurmLimit> read_slurm(const Root& root) {
    for (const auto* directory :
         {"/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf"}) {
        const auto file = strf("{}/slurm.conf", directory);
        if (!root.read(file)) continue;
        api::SlurmLimit slurm{true, "Slurm's default"};
        int budget = max_slurm_includes;
        scan_slurm(root, file, budget, slurm);
        return slurm;
    }
    return std::nullopt;
}

}  // namespace rdmactl::memlock
