#include "cli/session.hpp"

namespace rdmactl::cli {
namespace {

struct ErrorReply {
    Error error;
    RDMACTL_FIELDS(ErrorReply, error)
};

}  // namespace

Exit Session::report(const Error& error) const {
    show(ErrorReply{error}, [](const ErrorReply& reply) { print_failure(reply.error); });
    return exit_for(error.code);
}

}  // namespace rdmactl::cli
