// Any bytes are an rdma.conf, and a key that is set in them reads back as set.

#include "config/config.hpp"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace rdmactl::config;
    const std::string text(reinterpret_cast<const char*>(data), size);
    if (rdmactl::contains(text, '\0')) {
        Config().add_file("f", text);
        return 0;
    }
    Config edited;
    edited.add_file("f", with_value(text, Key::soft_roce, "eth0 eth1"));
    if (edited.text(Key::soft_roce) != "eth0 eth1") std::abort();
    return 0;
}
