// Made-up sysfs trees, for adapters that the lab lacks.
#pragma once

#include "temp_tree.hpp"

namespace rdmactl {

struct FakeAdapter {
    std::string name;
    int slot = 0;
    std::string bus_driver = "mlx5_core";
    std::string link_layer = "InfiniBand";
    std::string state = "4: ACTIVE";
    std::string rate = "200 Gb/sec (4X HDR)";
    std::string board_id;
    int function = 0;

    std::string address() const { return strf("0000:{:02x}:00.{}", slot, function); }
    std::string sysfs() const { return "/sys/class/infiniband/" + name; }
    std::string port() const { return sysfs() + "/ports/1"; }

    // The PCI function and its Ethernet driver, as they are before the RDMA driver loads.
    void plug(const TempTree& tree) const {
        tree.write(strf("/sys/bus/pci/drivers/{}/{}", bus_driver, address()), "");
        tree.link(strf("/sys/devices/{}/driver", address()), "/sys/bus/pci/drivers/" + bus_driver);
    }

    void add(const TempTree& tree) const {
        plug(tree);
        tree.link(sysfs() + "/device", "/sys/devices/" + address());
        tree.write(sysfs() + "/board_id", board_id + "\n");
        tree.write(port() + "/state", state + "\n");
        tree.write(port() + "/phys_state", state == "1: DOWN" ? "2: Polling\n" : "5: LinkUp\n");
        tree.write(port() + "/rate", rate + "\n");
        tree.write(port() + "/link_layer", link_layer + "\n");
        tree.write(port() + "/lid", "0x1\n");
        gid(tree, 0, strf("fe80:0000:0000:0000:0002:c903:0000:{:04x}", slot));
        if (link_layer != "Ethernet")
            return gid(tree, 1, "fe80:0000:0000:0000:0000:0000:0000:0000");
        gid(tree, 1, "0000:0000:0000:0000:0000:0000:0000:0000");
        if (state != "1: DOWN")
            gid(tree, 5, strf("0000:0000:0000:0000:0000:ffff:0a00:{:02x}01", slot));
    }

    void gid(const TempTree& tree, int index, const std::string& text) const {
        tree.write(strf("{}/gids/{}", port(), index), text + "\n");
        if (link_layer != "Ethernet") return;
        tree.write(strf("{}/gid_attrs/types/{}", port(), index), "RoCE v2\n");
        tree.write(strf("{}/gid_attrs/ndevs/{}", port(), index), strf("eth{}\n", slot));
    }
};

// Each line is "name references holders".
inline void load_fake_modules(const TempTree& tree, const Strings& lines) {
    std::string table;
    for (const auto& line : lines) {
        const auto words = split(line);
        table += strf("{} 4096 {} {} Live 0x0\n", words.at(0), words.at(1), words.at(2));
        tree.write(strf("/sys/module/{}/initstate", words[0]), "live\n");
    }
    tree.write("/proc/modules", table);
}

}  // namespace rdmactl
