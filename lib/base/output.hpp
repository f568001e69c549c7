// The one way to write a document to a name that a user gave.
#pragma once

#include "base/handle.hpp"
#include "base/replace.hpp"

namespace rdmactl {

// The kernel resolves the name as it does for the shell's `>`, so fs.protected_symlinks and
// fs.protected_fifos hold. A regular file is then replaced in one step. A pipe, a terminal, a
// device and a name such as /dev/stdout are written as a stream.
class Output {
  public:
    // It changes nothing, so call it before a long run and not after. "-" is standard output.
    static Result<Output> open(const std::string& name);
    static Result<std::optional<Output>> open_if_given(const std::optional<std::string>& name);

    // With private_mode, the file is the caller's alone, whatever was there. With public_mode it
    // keeps the owner and mode of the old one, or else obeys the umask.
    Result<> write(std::string_view content, mode_t mode) const;

    // If so, the document takes the place of the command's usual report.
    bool is_standard_output() const;

  private:
    explicit Output(std::string name) : name_(std::move(name)) {}
    Result<> find_target();
    Result<> follow_link();
    Result<> open_directory(const std::string& path);

    std::string name_;
    Fd stream_;
    // Without a stream, where the file goes.
    Fd directory_;
    std::string entry_;
    bool may_inherit_ = false;
};

}  // namespace rdmactl
