#include <algorithm>

#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

// docs/findings.md is compiled in, because many hosts install no documentation.
constexpr std::string_view findings_page =
#include "codes_page.inc"
    ;

struct Explanation {
    Code code = Code::unknown;
    std::string meaning;
    std::string evidence;
    std::string remedy;
    Drains drains = rdmactl::drains(code);
    RDMACTL_FIELDS(Explanation, code, meaning, evidence, remedy, drains)
};

// An entry is a heading and a paragraph, and then the items "Evidence", "Remedy" and others.
Explanation explanation_of(Code code) {
    Explanation found{code};
    std::string* part = nullptr;
    for (auto line : lines_of(findings_page)) {
        if (line.starts_with('#')) {
            part = line == strf("### {}", name_of(code)) ? &found.meaning : nullptr;
            continue;
        }
        if (part != nullptr && line.starts_with("- ")) {
            part = line.starts_with("- Evidence:") ? &found.evidence
                   : line.starts_with("- Remedy:") ? &found.remedy
                                                   : nullptr;
            line.remove_prefix(line.find(':') + 1);
        }
        if (part != nullptr) *part = join(split(strf("{} {}", *part, line)), " ");
    }
    return found;
}

void print_paragraph(std::string_view key, const std::string& text) {
    constexpr size_t width = 66;
    std::string line;
    for (const auto& word : split(text)) {
        if (!line.empty() && line.size() + word.size() > width)
            print_field(std::exchange(key, ""), trim(std::exchange(line, "")));
        line += word + " ";
    }
    print_field(key, trim(line));
}

Result<Exit> explain_code(const Session& session, const std::string& given) {
    // As it is pasted from a finding: "(port_down):".
    auto name = to_lower(trim(given, " ():?,\"'`"));
    std::ranges::replace(name, '-', '_');
    const auto code = enum_from<Code>(name);
    if (!code)
        return fail(Code::usage, strf("there is no code '{}'; the nearest is '{}'", given,
                                      nearest(name, split(enum_names(Code{}), ", "))));
    session.show(explanation_of(*code), [](const Explanation& shown) {
        print_field("Code", name_of(shown.code));
        print_paragraph("Meaning", shown.meaning);
        print_paragraph("Evidence", shown.evidence);
        print_paragraph("Remedy", shown.remedy);
        print_field("Drains", name_of(shown.drains));
        if (const auto exit = exit_for(shown.code); exit != Exit::failed)
            print_field("Exit code", std::to_string(static_cast<int>(exit)));
    });
    return Exit::ok;
}

}  // namespace

Commands explain_commands() {
    const auto code = std::make_shared<std::string>();
    return {{.name = "explain",
             .summary = "Say what a finding means, what shows it, and what mends it",
             .example = "rdmactl explain memlock_low",
             .options = {argument("CODE", *code, "As a finding or an error gives it").required()},
             .run = with(code, explain_code)}};
}

}  // namespace rdmactl::cli
