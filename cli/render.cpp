#include "cli/render.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace rdmactl::cli {
namespace {

// In characters, not counting colour sequences.
size_t width_of(std::string_view text) {
    size_t width = 0;
    bool in_sequence = false;
    for (const char c : text) {
        if (c == '\033' || in_sequence)
            in_sequence = c != 'm';
        else if ((c & 0xc0) != 0x80)
            ++width;
    }
    return width;
}

std::string remedy_line(const Remedy& remedy) {
    return remedy.empty() ? "" : strf("  → {}\n", remedy.line());
}

}  // namespace

void write_out(std::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
}

void write_error(std::string_view text) {
    std::fflush(stdout);
    std::fwrite(text.data(), 1, text.size(), stderr);
}

bool is_terminal(int fd) {
    const char* const term = getenv("TERM");
    return isatty(fd) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

std::string cut_to_width(std::string_view line, size_t width) {
    std::string kept;
    size_t seen = 0;
    bool in_sequence = false;
    for (const char c : line) {
        const bool is_colour = c == '\033' || in_sequence;
        in_sequence = is_colour && c != 'm';
        if (!is_colour && (c & 0xc0) != 0x80) ++seen;
        if (is_colour || seen <= width) kept += c;
    }
    return kept;
}

bool use_colour() {
    const char* const no_colour = getenv("NO_COLOR");
    return is_terminal(STDOUT_FILENO) && (no_colour == nullptr || *no_colour == '\0');
}

std::string paint(std::string_view word, Tone tone) {
    constexpr int colours[] = {0, 32, 33, 31};
    if (tone == Tone::plain || !use_colour()) return std::string(word);
    return strf("\033[1;{}m{}\033[0m", row_of(colours, tone), word);
}

std::string_view verdict_text(Verdict verdict) {
    return verdict == Verdict::undecided ? "undecided, as not all could be checked"
                                         : name_of(verdict);
}

Tone verdict_tone(Verdict verdict) {
    constexpr Tone tones[] = {Tone::good, Tone::bad, Tone::warning};
    return row_of(tones, verdict);
}

std::string Table::text() const {
    std::vector<size_t> widths;
    for (const auto& row : rows_) {
        widths.resize(std::max(widths.size(), row.size()), 1);
        for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
    }
    std::string text;
    for (const auto& row : rows_) {
        for (size_t i = 0; i < row.size(); ++i) {
            const auto cell = row[i].empty() ? "-" : row[i];
            text += cell;
            if (i + 1 < row.size()) text.append(widths[i] - width_of(cell) + 2, ' ');
        }
        text += '\n';
    }
    return text;
}

void print_headline(std::string_view title, std::string_view state, Tone tone) {
    print("{} {}: {}\n", paint(tone == Tone::plain ? "○" : "●", tone), title, paint(state, tone));
}

void print_field(std::string_view key, std::string_view value) {
    print("{:>11}{} {}\n", key, key.empty() ? ' ' : ':', value);
}

std::string findings_text(const Findings& findings) {
    constexpr const char* places[] = {"", ", at the peer", ", on the path", ""};
    const auto without_port = [](const Finding& one) {
        auto message = one.message;
        const auto at = one.port ? message.find(*one.port) : std::string::npos;
        if (at != std::string::npos) message.erase(at, one.port->size());
        return std::tuple(one.code, one.severity, one.where, message, one.remedy.line());
    };
    std::string text;
    auto sorted = findings;
    put_errors_first(sorted);
    // A fault that all rails share is told once.
    for (const auto& alike : grouped(sorted, without_port)) {
        const auto& first = alike[0];
        text += strf("{} ({}{}): {}\n",
                     paint(name_of(first.severity), first.is_error() ? Tone::bad : Tone::warning),
                     name_of(first.code), row_of(places, first.where), first.message);
        Strings others;
        for (const auto& other : alike)
            if (other.port && other.port != first.port) others.push_back(*other.port);
        if (!others.empty()) text += strf("  The same holds for {}.\n", join(others));
        text += remedy_line(first.remedy);
    }
    return text;
}

void print_findings(const Findings& findings) {
    if (!findings.empty()) print("\n{}", findings_text(findings));
}

void print_failure(const Error& error) {
    print_error("rdmactl: {}\n", error.message);
    for (const auto& line : error.details) print_error("    {}\n", line);
    write_error(remedy_line(error.remedy));
}

void ProgressLine::show(std::string_view text) {
    if (!is_terminal(STDERR_FILENO)) return;
    // With wrapping off, a long line cannot leave a part behind.
    print_error("\r\033[K\033[?7l{}\033[?7h", printable(text));
    shown_ = true;
}

void ProgressLine::clear() {
    if (shown_) write_error("\r\033[K");
    shown_ = false;
}

}  // namespace rdmactl::cli
