// rdmactl: parse, call, render.

#include <cstdio>

#include "cli/command.hpp"

int main(int argc, char** argv) try {
    using namespace rdmactl;
    const auto exit = cli::run(cli::all_commands(), {argv + 1, argv + argc});
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return static_cast<int>(exit);
    std::perror("rdmactl: cannot write the output");
    return 1;
} catch (const std::exception& exception) {
    std::fprintf(stderr, "rdmactl: %s\n", exception.what());
    return 1;
}
