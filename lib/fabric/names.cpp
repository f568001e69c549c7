#include "fabric/names.hpp"

#include "base/text_file.hpp"

namespace rdmactl::fabric {

NameMap NameMap::parse(const std::string& path, std::string_view text) {
    const auto plain = replace_all(replace_all(plain_text(text), "“", "\""), "”", "\"");
    NameMap map;
    std::vector<size_t> bad_lines;
    size_t number = 0;
    for (auto line : lines_of(plain)) {
        ++number;
        line = trim(line);
        if (line.empty() || line.starts_with('#')) continue;
        const auto word = line.substr(0, line.find_first_of(" \t\""));
        const auto guid = host::parse_guid(word);
        const auto rest = trim(line.substr(word.size()));
        const auto name = rest.starts_with('"') ? rest.substr(1, rest.find('"', 1) - 1)
                                                : trim(rest.substr(0, rest.find('#')));
        if (guid && !name.empty())
            map.names.emplace(host::format_guid(*guid), name.substr(0, 255));
        else
            bad_lines.push_back(number);
    }
    if (!bad_lines.empty())
        map.findings.push_back(
            warning_finding(Code::bad_config,
                            strf("{}:{}: expected a GUID and a name, as in 0x0002c90300001234 "
                                 "\"leaf01\"; {} left out",
                                 path, bad_lines[0], count_of(bad_lines.size(), "line")),
                            strf("Correct line {} of {}.", bad_lines[0], path)));
    return map;
}

NameMap NameMap::load(const Root& root) {
    constexpr size_t max_size = size_t{64} << 20;
    NameMap map;
    // Debian's infiniband-diags reads the second.
    for (const auto* const file :
         {"/etc/rdma/ib-node-name-map", "/etc/infiniband-diags/ib-node-name-map"}) {
        const auto text = root.read_text(file, max_size);
        if (!text && text.error().code != Code::not_found)
            map.findings.push_back(
                warning_finding(Code::bad_config,
                                "the names of nodes are not used, because " + text.error().message,
                                text.error().remedy));
        auto parsed = parse(file, text.value_or(""));
        append(map.findings, std::move(parsed.findings));
        if (parsed.names.empty()) continue;
        map.names = std::move(parsed.names);
        map.is_public = root.is_public(file);
        break;
    }
    return map;
}

void NameMap::apply(mad::Topology& topology) const {
    for (auto& node : topology.nodes)
        if (const auto mapped = names.find(node.guid); mapped != names.end())
            node.name = mapped->second;
}

}  // namespace rdmactl::fabric
