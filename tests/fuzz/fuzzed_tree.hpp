// A root in which several files all hold the fuzzer's input.
#pragma once

#include <cstdlib>
#include <filesystem>

#include "base/files.hpp"

namespace rdmactl {

class FuzzedTree {
  public:
    FuzzedTree(std::initializer_list<const char*> paths) {
        if (mkdtemp(directory_.data()) == nullptr) std::abort();
        for (const auto* path : paths)
            if (!Root(directory_).make_link(path, "/input")) std::abort();
    }
    FuzzedTree(const FuzzedTree&) = delete;
    FuzzedTree& operator=(const FuzzedTree&) = delete;
    ~FuzzedTree() {
        std::error_code ignored;
        std::filesystem::remove_all(directory_, ignored);
    }

    Root with(std::string_view text) const {
        Root root(directory_);
        if (!root.replace("/input", text)) std::abort();
        return root;
    }

  private:
    std::string directory_ = "/dev/shm/rdmactl-fuzz-XXXXXX";
};

}  // namespace rdmactl
