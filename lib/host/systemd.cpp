#include "host/systemd.hpp"

#include <systemd/sd-bus.h>

#include <cstdlib>

#include "base/debug.hpp"

namespace rdmactl::host {
namespace {

constexpr const char* service = "org.freedesktop.systemd1";
constexpr const char* manager_path = "/org/freedesktop/systemd1";
constexpr const char* manager = "org.freedesktop.systemd1.Manager";

constexpr const char* job_methods[] = {"StartUnit", "StopUnit", "ReloadUnit"};

// sd-bus reads a timeout of 0 as its default.
uint64_t microseconds_left(Deadline deadline) {
    return deadline.left().count() * 1000 + 1;
}

Result<> checked(int result) {
    if (result < 0) return fail_errno("cannot talk to systemd", -result);
    return {};
}

Result<> append_strings(sd_bus_message* message, const Strings& strings) {
    TRY(checked(sd_bus_message_open_container(message, 'a', "s")));
    for (const auto& text : strings)
        TRY(checked(sd_bus_message_append(message, "s", text.c_str())));
    return checked(sd_bus_message_close_container(message));
}

// Root's direct line to PID 1 works early in boot and with a dead bus daemon.
int open_direct(sd_bus** bus) {
    int result = sd_bus_new(bus);
    if (result >= 0) result = sd_bus_set_address(*bus, "unix:path=/run/systemd/private");
    return result < 0 ? result : sd_bus_start(*bus);
}

struct JobWatch {
    std::string path;
    std::optional<std::string> result;
};

int on_job_removed(sd_bus_message* message, void* data, sd_bus_error* /*error*/) noexcept {
    auto& watch = *static_cast<JobWatch*>(data);
    uint32_t id = 0;
    const char* path = nullptr;
    const char* unit = nullptr;
    const char* result = nullptr;
    if (sd_bus_message_read(message, "uoss", &id, &path, &unit, &result) > 0 && watch.path == path)
        watch.result = result;
    return 0;
}

Result<Strings> read_texts(sd_bus_message* message) {
    TRY(checked(sd_bus_message_enter_container(message, 'a', "s")));
    Strings values;
    for (const char* value = nullptr; sd_bus_message_read(message, "s", &value) > 0;)
        values.emplace_back(value);
    return values;
}

}  // namespace

Result<std::string> unit_name(std::string_view name) {
    constexpr std::string_view allowed =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:-_.\\@";
    if (name.empty() || name.size() > 240 || name[0] == '.' || name[0] == '@' || name[0] == '-' ||
        name.find_first_not_of(allowed) != std::string_view::npos)
        return fail(Code::usage, strf("'{}' is not the name of a unit", name),
                    "systemctl list-units --type=service");
    for (const auto* suffix : {".service", ".socket", ".scope", ".slice", ".target", ".mount"})
        if (name.ends_with(suffix)) return std::string(name);
    return strf("{}.service", name);
}

void Systemd::close_bus(sd_bus* bus) {
    sd_bus_close(bus);
    sd_bus_unref(bus);
}

void Systemd::unref(sd_bus_message* message) {
    sd_bus_message_unref(message);
}

Result<Systemd> Systemd::connect(Deadline deadline) {
    if (access("/run/systemd/system", F_OK) < 0)
        return fail(Code::not_installed, "this host does not run systemd");
    Systemd systemd(deadline);
    if (geteuid() != 0 || open_direct(Out(systemd.bus_)) < 0)
        TRY(checked(sd_bus_open_system(Out(systemd.bus_))));
    // sd-bus would wait 90 s for the greeting, whatever the timeout of the first call.
    if (!TRY(systemd.process_until([&systemd] { return sd_bus_is_ready(systemd.bus_.get()) > 0; })))
        return fail(Code::timeout, "systemd does not answer");
    return systemd;
}

Result<bool> Systemd::process_until(const std::function<bool()>& holds) {
    while (!holds()) {
        if (deadline_.passed()) return false;
        const int progress = sd_bus_process(bus_.get(), nullptr);
        TRY(checked(progress));
        if (progress == 0) sd_bus_wait(bus_.get(), microseconds_left(deadline_));
    }
    return true;
}

Result<Systemd::Message> Systemd::manager_call(const char* method) {
    Message call;
    TRY(checked(sd_bus_message_new_method_call(bus_.get(), Out(call), service, manager_path,
                                               manager, method)));
    return call;
}

Result<Systemd::Message> Systemd::send(const Message& call) {
    sd_bus_error error{};
    const Owned<sd_bus_error, sd_bus_error_free> owner(&error);
    const DebugTimer timer(strf("systemd call {}", sd_bus_message_get_member(call.get())));
    Message reply;
    const int result =
        sd_bus_call(bus_.get(), call.get(), microseconds_left(deadline_), &error, Out(reply));
    if (result >= 0) return reply;
    auto failure = fail_errno("systemd", -result);
    if (error.message != nullptr) failure.value().message = strf("systemd: {}", error.message);
    return failure;
}

template <class... Args>
Result<Systemd::Message> Systemd::ask(const char* method, const char* signature, Args... args) {
    const auto call = TRY(manager_call(method));
    TRY(checked(sd_bus_message_append(call.get(), signature, args...)));
    return send(call);
}

Result<std::vector<Unit>> Systemd::list(const char* method, bool with_states,
                                        const Strings& names) {
    const auto call = TRY(manager_call(method));
    if (with_states) TRY(append_strings(call.get(), {}));
    TRY(append_strings(call.get(), names));
    const auto reply = TRY(send(call));
    TRY(checked(sd_bus_message_enter_container(reply.get(), 'a', "(ssssssouso)")));
    std::vector<Unit> units;
    const char* field[5] = {};
    while (sd_bus_message_read(reply.get(), "(ssssssouso)", &field[0], nullptr, &field[1],
                               &field[2], &field[3], nullptr, nullptr, nullptr, &field[4],
                               nullptr) > 0)
        units.push_back({field[0], field[1], field[2], field[3], field[4]});
    return units;
}

Result<Unit> Systemd::unit(const std::string& name) {
    auto found = TRY(list("ListUnitsByNames", false, {name}));
    if (found.empty()) return Unit{name, "not-found", "inactive", "dead"};
    return std::move(found[0]);
}

Result<std::vector<Unit>> Systemd::units(const Strings& patterns) {
    return list("ListUnitsByPatterns", true, patterns);
}

bool Systemd::shutting_down() {
    return text("", "SystemState") == "stopping";
}

bool Systemd::is_booting() {
    const auto state = text("", "SystemState");
    return state == "initializing" || state == "starting";
}

Result<Systemd::Message> Systemd::property(const std::string& unit, const char* name) {
    Owned<char, free> path;
    if (!unit.empty())
        TRY(checked(sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit.c_str(), Out(path))));
    // A property is on the generic interface or on the one for the unit's type.
    auto type = unit.substr(unit.rfind('.') + 1);
    if (!type.empty()) type[0] = static_cast<char>(toupper(type[0]));
    Result<Message> reply;
    for (const auto& interface : unit.empty() ? Strings{"Manager"} : Strings{type, "Unit"}) {
        Message call;
        TRY(checked(sd_bus_message_new_method_call(bus_.get(), Out(call), service,
                                                   path ? path.get() : manager_path,
                                                   "org.freedesktop.DBus.Properties", "Get")));
        const auto full = strf("{}.{}", service, interface);
        TRY(checked(sd_bus_message_append(call.get(), "ss", full.c_str(), name)));
        reply = send(call);
        if (reply) break;
    }
    if (reply) TRY(checked(sd_bus_message_enter_container(reply->get(), 'v', nullptr)));
    return reply;
}

Result<std::string> Systemd::text(const std::string& unit, const char* property) {
    const auto reply = TRY(this->property(unit, property));
    const char* value = "";
    TRY(checked(sd_bus_message_read(reply.get(), "s", &value)));
    return value;
}

Result<Strings> Systemd::texts(const std::string& unit, const char* property) {
    return read_texts(TRY(this->property(unit, property)).get());
}

Result<NameFilter> Systemd::filter(const std::string& unit, const char* property) {
    const auto reply = TRY(this->property(unit, property));
    int is_allow_list = 0;
    TRY(checked(sd_bus_message_enter_container(reply.get(), 'r', "bas")));
    TRY(checked(sd_bus_message_read(reply.get(), "b", &is_allow_list)));
    return NameFilter{is_allow_list != 0, TRY(read_texts(reply.get()))};
}

Result<bool> Systemd::has_entries(const std::string& unit, const char* property) {
    const auto reply = TRY(this->property(unit, property));
    TRY(checked(sd_bus_message_enter_container(reply.get(), 'a', nullptr)));
    return sd_bus_message_at_end(reply.get(), 0) == 0;
}

Result<int64_t> Systemd::number(const std::string& unit, const char* property) {
    const auto reply = TRY(this->property(unit, property));
    char type = 0;
    TRY(checked(sd_bus_message_peek_type(reply.get(), &type, nullptr)));
    if (type == 't' || type == 'x') {
        int64_t wide = 0;
        TRY(checked(sd_bus_message_read_basic(reply.get(), type, &wide)));
        return wide;
    }
    if (type != 'u' && type != 'i' && type != 'b')
        return fail(Code::protocol, strf("systemd: {} is not a number", property));
    int32_t narrow = 0;
    TRY(checked(sd_bus_message_read_basic(reply.get(), type, &narrow)));
    return narrow;
}

Result<std::string> Systemd::queue(Job job, const std::string& unit) {
    const auto reply = TRY(ask(row_of(job_methods, job), "ss", unit.c_str(), "replace"));
    const char* path = "";
    TRY(checked(sd_bus_message_read(reply.get(), "o", &path)));
    return path;
}

Result<> Systemd::enqueue(Job job, const std::string& unit) {
    TRY(queue(job, unit));
    return {};
}

Result<> Systemd::run(Job job, const std::string& unit) {
    JobWatch watch;
    Owned<sd_bus_slot, sd_bus_slot_unref> slot;
    TRY(checked(sd_bus_match_signal(bus_.get(), Out(slot), nullptr, manager_path, manager,
                                    "JobRemoved", on_job_removed, &watch)));
    watch.path = TRY(queue(job, unit));
    TRY(process_until([&watch] { return watch.result.has_value(); }));
    if (watch.result == "done") return {};
    return fail(watch.result ? Code::unit_failed : Code::timeout,
                strf("systemd could not {} {} ({})", name_of(job), unit,
                     watch.result.value_or("it is still trying")),
                strf("journalctl -n 20 -u {}", shell_quote(unit)));
}

Result<> Systemd::signal(const std::string& unit, int number) {
    TRY(ask("KillUnit", "ssi", unit.c_str(), "main", number));
    return {};
}

void Systemd::reset_failed(const std::string& unit) {
    // It fails for a unit that is not in memory, which has nothing to reset.
    (void)ask("ResetFailedUnit", "s", unit.c_str());
}

Result<> Systemd::set_enabled(const std::string& unit, bool enabled) {
    const int no = 0;  // neither for this boot only, nor by force
    TRY(enabled ? ask("EnableUnitFiles", "asbb", 1, unit.c_str(), no, no)
                : ask("DisableUnitFiles", "asb", 1, unit.c_str(), no));
    return reload();
}

Result<> Systemd::reload() {
    TRY(send(TRY(manager_call("Reload"))));
    return {};
}

Result<OpensmUnits> opensm_units(Systemd& systemd) {
    OpensmUnits units;
    for (const auto& unit : TRY(systemd.units({"rdmactl-opensm@*.service"})))
        if (unit.active_state != "inactive" || unit.job == "start")
            units[split(unit.name, "@.").at(1)] = unit;
    return units;
}

Result<> require_unmasked(const Root& root, Strings units) {
    append(units, {"rdmactld.socket", "rdmactld.service"});
    for (const auto& unit : units) TRY(root.require_unmasked("/etc/systemd/system/" + unit));
    return {};
}

}  // namespace rdmactl::host
