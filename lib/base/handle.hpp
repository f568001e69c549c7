// Single owners for C handles and file descriptors.
#pragma once

#include <unistd.h>

#include <memory>
#include <utility>

namespace rdmactl {

template <auto release>
struct Releaser {
    template <class T>
    void operator()(T* handle) const {
        release(handle);
    }
};

template <class T, auto release>
using Owned = std::unique_ptr<T, Releaser<release>>;

// Lets a C function fill an Owned through its T** parameter: sd_bus_new(Out(bus)).
// The owner is set at the end of the full expression.
template <class Owner>
class Out {
  public:
    explicit Out(Owner& owner) : owner_(owner) {}
    Out(const Out&) = delete;
    Out& operator=(const Out&) = delete;
    ~Out() { owner_.reset(raw_); }
    operator typename Owner::pointer *() { return &raw_; }

  private:
    Owner& owner_;
    typename Owner::pointer raw_ = nullptr;
};

class Fd {
  public:
    Fd() = default;
    explicit Fd(int fd) : fd_(fd) {}
    Fd(Fd&& other) noexcept : fd_(other.release()) {}
    Fd& operator=(Fd&& other) noexcept {
        reset(other.release());
        return *this;
    }
    ~Fd() { reset(); }

    int get() const { return fd_; }
    explicit operator bool() const { return fd_ >= 0; }
    int release() { return std::exchange(fd_, -1); }
    void reset(int fd = -1) {
        if (fd_ >= 0) close(fd_);
        fd_ = fd;
    }

  private:
    int fd_ = -1;
};

}  // namespace rdmactl
