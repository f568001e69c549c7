#include "config/syntax.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/text_file.hpp"

namespace rdmactl::config {
namespace {

constexpr std::string_view line_ends = "\r\n";
constexpr const char* never_executed = "the file is never executed, so write the value itself";

bool is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

class Parser {
  public:
    explicit Parser(std::string_view text) : text_(text) {}

    std::vector<Assignment> parse() {
        std::vector<Assignment> found;
        while (at_ < text_.size()) {
            if (skip_blanks() || skip(";") || skip(byte_order_mark) || skip_line_end()) continue;
            if (peek() == '#')
                at_ = end_of_line(at_);
            else
                found.push_back(assignment());
        }
        return found;
    }

  private:
    char peek() const { return at_ < text_.size() ? text_[at_] : '\n'; }
    bool at_line_end() const { return contains(line_ends, peek()); }
    size_t end_of_line(size_t from) const {
        return std::min(text_.find_first_of(line_ends, from), text_.size());
    }

    bool skip(std::string_view word) {
        if (!text_.substr(at_).starts_with(word)) return false;
        at_ += word.size();
        return true;
    }

    bool skip_line_end() {
        if (!skip("\r\n") && !skip("\n") && !skip("\r")) return false;
        ++line_;
        return true;
    }

    bool skip_blanks() {
        const auto start = at_;
        while (skip(" ") || skip("\t") || skip(no_break_space)) {
        }
        return at_ != start;
    }

    std::string name() {
        const auto start = at_;
        while (is_name_character(peek())) ++at_;
        return std::string(text_.substr(start, at_ - start));
    }

    Assignment assignment() {
        Assignment found{.line = line_};
        const auto start = at_;
        auto key = name();
        if (skip_blanks() && to_lower(key) == "export") key = name();
        skip_blanks();
        if (key.empty() || !skip("=")) {
            at_ = end_of_line(at_);
            found.problem = strf("expected KEY=value, not '{}'",
                                 text_.substr(start, std::min<size_t>(at_ - start, 60)));
            return found;
        }
        found.key = std::move(key);
        found.begin = found.end = at_;
        skip_blanks();
        if (!at_line_end() && peek() != '#') found.begin = found.end = at_;
        value(found);
        if (!found.problem.empty()) {
            // Give up on this line alone, so that an open quote does not swallow the rest.
            line_ = found.line;
            at_ = found.end = end_of_line(found.begin);
        }
        return found;
    }

    void value(Assignment& found) {
        while (found.problem.empty()) {
            const bool spaced = skip_blanks();
            if (at_line_end() || peek() == ';' || peek() == '#') return;
            if (spaced) found.value += ' ';
            const char c = text_[at_++];
            if (c == '\'' || c == '"')
                quoted(found, c);
            else if (c == '\\')
                escaped(found);
            else if (contains(std::string_view("$`|&<>()"), c))
                found.problem = strf("'{}' needs a shell; {}", c, never_executed);
            else
                found.value += c;
            found.end = at_;
        }
    }

    void escaped(Assignment& found) {
        if (!skip_line_end() && at_ < text_.size()) found.value += text_[at_++];
    }

    void quoted(Assignment& found, char quote) {
        while (at_ < text_.size()) {
            if (skip_line_end()) {
                found.value += ' ';
                continue;
            }
            const char c = text_[at_++];
            if (c == quote) return;
            // A list may span lines, but an assignment or comment there means a forgotten quote.
            if (line_ != found.line && (c == '=' || c == '#')) break;
            if (c == no_break_space[0] && skip(no_break_space.substr(1))) {
                found.value += ' ';
                continue;
            }
            if (quote == '"' && (c == '$' || c == '`')) {
                found.problem = strf("'{}' needs a shell; {}", c, never_executed);
                return;
            }
            if (quote == '"' && c == '\\' && contains(std::string_view("$`\"\\\r\n"), peek()))
                escaped(found);
            else
                found.value += c;
        }
        found.problem = strf("the quote {} is never closed", quote);
    }

    std::string_view text_;
    size_t at_ = 0;
    int line_ = 1;
};

}  // namespace

std::vector<Assignment> parse_assignments(std::string_view text) {
    return Parser(text).parse();
}

}  // namespace rdmactl::config
