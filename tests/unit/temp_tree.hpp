// A directory of files that lasts as long as a test.
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdlib>

#include "base/files.hpp"
#include "base/handle.hpp"

namespace rdmactl {

class TempTree {
  public:
    // Paths are absolute, as seen from inside the tree.
    TempTree(std::initializer_list<std::pair<std::string, std::string>> files = {}) {
        EXPECT_NE(mkdtemp(directory_.data()), nullptr);
        for (const auto& [path, content] : files) write(path, content);
    }
    TempTree(const TempTree&) = delete;
    TempTree& operator=(const TempTree&) = delete;
    ~TempTree() {
        const auto drop = [](const char* path, const struct stat*, int, FTW*) {
            return remove(path);
        };
        nftw(directory_.c_str(), drop, 16, FTW_DEPTH | FTW_PHYS);
    }

    const std::string& directory() const { return directory_; }
    Root root() const { return Root(directory_); }

    void write(const std::string& path, std::string_view content) const {
        EXPECT_TRUE(root().make_directories(parent_of(path)));
        const Fd file(creat(root().path(path).c_str(), 0644));
        EXPECT_EQ(::write(file.get(), content.data(), content.size()), std::ssize(content));
    }

    void link(const std::string& path, const std::string& target) const {
        EXPECT_TRUE(root().make_directories(parent_of(path)));
        EXPECT_EQ(symlink(target.c_str(), root().path(path).c_str()), 0);
    }

    mode_t mode(const std::string& path) const {
        struct stat status{};
        EXPECT_EQ(stat(root().path(path).c_str(), &status), 0) << path;
        return status.st_mode & 07777;
    }

  private:
    std::string directory_ = testing::TempDir() + "rdmactl-XXXXXX";
};

}  // namespace rdmactl
