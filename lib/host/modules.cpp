#include "host/modules.hpp"

#include <libkmod.h>
#include <sys/utsname.h>

#include <algorithm>
#include <map>

namespace rdmactl::host {
namespace {

using Module = Owned<kmod_module, kmod_module_unref>;
using ModuleList = Owned<kmod_list, kmod_module_unref_list>;

// A file in an earlier directory hides one of the same name in a later one.
constexpr const char* config_directories[] = {"/etc/modprobe.d", "/run/modprobe.d",
                                              "/usr/local/lib/modprobe.d", "/usr/lib/modprobe.d",
                                              "/lib/modprobe.d"};

std::string kernel_release() {
    utsname system{};
    uname(&system);
    return system.release;
}

std::string underscored(std::string_view name) {
    return replace_all(name, "-", "_");
}

Module look_up(kmod_ctx* context, const std::string& name) {
    ModuleList list;
    if (context == nullptr || kmod_module_new_from_lookup(context, name.c_str(), Out(list)) < 0)
        return nullptr;
    return Module(list ? kmod_module_get_module(list.get()) : nullptr);
}

void drop_configured(Strings& parameters, const kmod_module* module) {
    const char* const options = module != nullptr ? kmod_module_get_options(module) : nullptr;
    const auto name_in = [](const std::string& word) {
        return underscored(word.substr(0, word.find('=')));
    };
    for (const auto& option : split(options != nullptr ? options : ""))
        std::erase_if(parameters,
                      [&](const std::string& one) { return name_in(one) == name_in(option); });
}

// An install command that still loads its module, as vendors' do, is no denial.
bool denies(const Strings& words, std::string_view line, const std::string& module) {
    if (words.size() < 2 || underscored(words[1]) != module) return false;
    if (words[0] == "blacklist") return true;
    if (words.size() < 3) return false;
    if (words[0] == "alias") return words[2] == "off" || words[2] == "null";
    return words[0] == "install" && !mentions(line, "modprobe") && !mentions(line, "insmod") &&
           !words[2].ends_with(".sh");
}

// Finds the file and line that deny one of the modules, which libkmod does not tell.
std::optional<Error> find_denial(const Root& root, const Strings& modules) {
    const auto blocked = [&modules](const std::string& module, const std::string& how,
                                    Remedy remedy) {
        const auto subject =
            module == modules[0] ? module : strf("{} needs {}, which", modules[0], module);
        return Error{Code::module_blocked, strf("{} is denied by {}", subject, how),
                     std::move(remedy)};
    };
    std::map<std::string, std::string> files;
    for (const auto* directory : config_directories)
        for (const auto& name : root.list(directory))
            if (name.ends_with(".conf")) files.emplace(name, strf("{}/{}", directory, name));
    for (const auto& [name, path] : files) {
        if (path == hold_file || path == refused_file) continue;
        const auto text = root.read(path).value_or("");
        const auto lines = lines_of(text);
        for (size_t i = 0; i < lines.size(); ++i) {
            const auto words = lines[i].starts_with('#') ? Strings{} : split(lines[i]);
            for (const auto& module : modules)
                if (denies(words, lines[i], module))
                    return blocked(module, strf("'{}' at {}:{}", trim(lines[i]), path, i + 1),
                                   persistent_fix(strf("sed -i '{}s/^/#/' {} && rdmactl start",
                                                       i + 1, shell_quote(path))));
        }
    }
    for (const auto& word : split(root.attribute("/proc/cmdline"))) {
        if (!word.starts_with("modprobe.blacklist=") && !word.starts_with("module_blacklist="))
            continue;
        for (const auto& module : modules)
            if (contains(split(underscored(word), "=,"), module))
                return blocked(module, strf("{} on the kernel command line", word),
                               "Take it off the kernel command line, and reboot.");
    }
    if (root.attribute("/proc/sys/kernel/modules_disabled") == "1")
        return blocked(modules[0], "kernel.modules_disabled=1",
                       "Start the stack before that is set, and reboot.");
    return std::nullopt;
}

Error missing(const Root& root, const std::string& wanted, const std::string& absent) {
    const auto release = kernel_release();
    if (!root.exists("/lib/modules/" + release))
        return {Code::module_missing,
                strf("{} cannot be loaded: the running kernel, {}, has no modules installed",
                     wanted, release),
                "Reboot into an installed kernel, or install this one's modules."};
    return {Code::module_missing,
            wanted == absent
                ? strf("kernel {} has no module {}", release, wanted)
                : strf("{} needs {}, which has no file for kernel {}", wanted, absent, release),
            "Install the package that holds it for this kernel, then run depmod."};
}

}  // namespace

std::vector<LoadedModule> read_modules(const Root& root) {
    std::vector<LoadedModule> modules;
    const auto text = root.read("/proc/modules").value_or("");
    for (const auto line : lines_of(text)) {
        const auto words = split(line);
        if (words.size() < 4) continue;
        auto holders = words[3] == "-" ? Strings{} : split(words[3], ",");
        std::erase(holders, "[permanent]");
        modules.push_back({words[0], parse_int<int>(words[2]).value_or(0), std::move(holders)});
    }
    return modules;
}

const LoadedModule* find_module(const std::vector<LoadedModule>& modules, std::string_view name) {
    for (const auto& module : modules)
        if (module.name == name) return &module;
    return nullptr;
}

void Kmod::unref(kmod_ctx* context) {
    kmod_unref(context);
}

Kmod::Kmod(Root root) : root_(std::move(root)) {
    const char* const no_configuration[] = {nullptr};
    context_.reset(
        root_.is_live()
            ? kmod_new(nullptr, nullptr)
            : kmod_new(root_.path("/lib/modules/" + kernel_release()).c_str(), no_configuration));
    if (context_) kmod_set_log_priority(context_.get(), 0);
}

bool Kmod::is_present(const std::string& name) const {
    const auto loaded = [this](const std::string& module) {
        return root_.exists(strf("/sys/module/{}/initstate", module));
    };
    return loaded(name) || loaded(resolve(name)) || is_built_in(name);
}

bool Kmod::is_built_in(const std::string& name) const {
    const auto module = look_up(context_.get(), name);
    return module && kmod_module_get_initstate(module.get()) == KMOD_MODULE_BUILTIN;
}

std::string Kmod::resolve(const std::string& name) const {
    const auto module = look_up(context_.get(), name);
    return module && kmod_module_get_path(module.get()) != nullptr
               ? kmod_module_get_name(module.get())
               : name;
}

std::optional<Error> Kmod::obstacle(const std::string& name) const {
    Strings needed{resolve(name)};
    std::optional<Error> absent;
    const auto check_file = [&](const kmod_module* module, const std::string& own_name) {
        const char* const path = module != nullptr ? kmod_module_get_path(module) : nullptr;
        if (!absent && (path == nullptr || access(path, F_OK) < 0))
            absent = missing(root_, name, own_name);
    };
    const auto module = look_up(context_.get(), name);
    check_file(module.get(), name);
    const ModuleList dependencies(module ? kmod_module_get_dependencies(module.get()) : nullptr);
    for (auto* entry = dependencies.get(); entry != nullptr;
         entry = kmod_list_next(dependencies.get(), entry)) {
        const Module dependency(kmod_module_get_module(entry));
        const std::string own_name = kmod_module_get_name(dependency.get());
        if (is_present(own_name)) continue;
        needed.push_back(own_name);
        check_file(dependency.get(), own_name);
    }
    // A denial first, because "alias NAME off" also makes the module look absent.
    auto denial = find_denial(root_, needed);
    return denial ? denial : absent;
}

Strings Kmod::drivers_for(const std::string& modalias) const {
    ModuleList list;
    if (!context_ || kmod_module_new_from_lookup(context_.get(), modalias.c_str(), Out(list)) < 0)
        return {};
    Strings names;
    for (auto* entry = list.get(); entry != nullptr; entry = kmod_list_next(list.get(), entry))
        names.emplace_back(kmod_module_get_name(Module(kmod_module_get_module(entry)).get()));
    return names;
}

std::string Kmod::path(const std::string& name) const {
    const auto module = look_up(context_.get(), name);
    const char* const file = module ? kmod_module_get_path(module.get()) : nullptr;
    return file != nullptr ? file : "";
}

bool Kmod::is_signed(const std::string& name) const {
    const auto module = look_up(context_.get(), name);
    Owned<kmod_list, kmod_module_info_free_list> list;
    if (!module || kmod_module_get_info(module.get(), Out(list)) < 0) return true;
    for (auto* entry = list.get(); entry != nullptr; entry = kmod_list_next(list.get(), entry))
        if (std::string_view(kmod_module_info_get_key(entry)) == "sig_id") return true;
    return false;
}

Strings Kmod::imports(const std::string& name) const {
    const auto module = look_up(context_.get(), name);
    Owned<kmod_list, kmod_module_dependency_symbols_free_list> list;
    if (!module || kmod_module_get_dependency_symbols(module.get(), Out(list)) < 0) return {};
    Strings symbols;
    for (auto* entry = list.get(); entry != nullptr; entry = kmod_list_next(list.get(), entry))
        if (kmod_module_dependency_symbol_get_bind(entry) != 'W')
            symbols.emplace_back(kmod_module_dependency_symbol_get_symbol(entry));
    return symbols;
}

Strings Kmod::parameters(const std::string& name) const {
    const auto is_plain = [](char one) {
        return std::isalnum(static_cast<unsigned char>(one)) != 0 || mentions("_-.,:/", {&one, 1});
    };
    const auto directory = strf("/sys/module/{}/parameters", name);
    Strings found;
    for (const auto& parameter : root_.list(directory))
        if (const auto value = root_.attribute(strf("{}/{}", directory, parameter));
            !value.empty() && std::ranges::all_of(value, is_plain))
            found.push_back(strf("{}={}", parameter, value));
    drop_configured(found, look_up(context_.get(), name).get());
    return found;
}

Result<> Kmod::load(const std::string& name, Strings parameters) const {
    const auto module = look_up(context_.get(), name);
    if (!module) return Failure(missing(root_, name, name));
    drop_configured(parameters, module.get());
    const auto options = join(parameters, " ");
    const int result = kmod_module_probe_insert_module(
        module.get(), 0, options.empty() ? nullptr : options.c_str(), nullptr, nullptr, nullptr);
    if (result == 0 && is_present(name)) return {};
    if (result >= 0 || kmod_module_get_install_commands(module.get()) != nullptr)
        return fail(Code::module_blocked,
                    strf("an install command in modprobe.d did not load {}", name),
                    strf("modprobe --show-depends {}", name));
    const auto reason =
        result == -ENOENT ? "it has an unknown symbol or parameter" : errno_text(-result);
    return fail(Code::module_failed, strf("the kernel refused {}: {}", name, reason),
                "journalctl -k -n 20");
}

Result<> Kmod::unload(const std::string& name) const {
    Module module;
    int result =
        context_ ? kmod_module_new_from_name(context_.get(), name.c_str(), Out(module)) : -ENOMEM;
    if (result >= 0) result = kmod_module_remove_module(module.get(), 0);
    if (result >= 0 || result == -ENOENT) return {};
    if (result == -EWOULDBLOCK)
        return fail(Code::module_in_use, strf("{} is still in use", name),
                    "rdmactl stop --dry-run");
    return fail(Code::module_failed, strf("cannot unload {}: {}", name, errno_text(-result)),
                "journalctl -k -n 20");
}

}  // namespace rdmactl::host
