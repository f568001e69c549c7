// Terminal output, in the manner of systemctl.
#pragma once

#include "base/text.hpp"
#include "finding/finding.hpp"

namespace rdmactl::cli {

void write_out(std::string_view text);
void write_error(std::string_view text);

template <class... Args>
void print(fmt::format_string<const Args&...> format, const Args&... args) {
    write_out(vstrf(format, fmt::make_format_args(args...)));
}

template <class... Args>
void print_error(fmt::format_string<const Args&...> format, const Args&... args) {
    write_error(vstrf(format, fmt::make_format_args(args...)));
}

RDMACTL_ENUM(Tone, plain, good, warning, bad)

// Standard output is a terminal, and NO_COLOR is not set.
bool use_colour();
// For state words only.
std::string paint(std::string_view word, Tone tone);

std::string_view verdict_text(Verdict verdict);
Tone verdict_tone(Verdict verdict);

// Whether it is a terminal that can do more than print lines.
bool is_terminal(int fd);
// The first `width` characters of a line, with all of its colour sequences.
std::string cut_to_width(std::string_view line, size_t width);

// Aligned columns. An empty cell shows as "-".
class Table {
  public:
    Table() = default;
    explicit Table(Strings header) : rows_{std::move(header)} {}
    void add(Strings row) { rows_.push_back(std::move(row)); }
    bool empty() const { return rows_.empty(); }
    std::string text() const;

  private:
    std::vector<Strings> rows_;
};

// "● title: state"
void print_headline(std::string_view title, std::string_view state, Tone tone);
// A right-aligned "Key: value" line below a headline.
void print_field(std::string_view key, std::string_view value);
// Each with its remedy, errors before warnings.
std::string findings_text(const Findings& findings);
// The same, after an empty line.
void print_findings(const Findings& findings);
// To standard error.
void print_failure(const Error& error);

// One line on standard error that is rewritten and finally erased. Silent unless on a terminal.
class ProgressLine {
  public:
    ProgressLine() = default;
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;
    ~ProgressLine() { clear(); }
    void show(std::string_view text);
    void clear();

  private:
    bool shown_ = false;
};

}  // namespace rdmactl::cli
