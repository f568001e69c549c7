// SPDX-License-Identifier: MIT OR GPL-2.0
// Makes the lab's virtual interfaces answer DCB as another vendor's adapter does when its firmware
// owns DCBX: it says so with DCB_CAP_DCBX_LLD_MANAGED, which mlx5 never sets, and refuses changes.

#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/rtnetlink.h>
#include <net/dcbnl.h>

static int get_pfc(struct net_device* netdev, struct ieee_pfc* pfc) {
    pfc->pfc_cap = IEEE_8021QAZ_MAX_TCS;
    pfc->pfc_en = BIT(3);
    return 0;
}

static int set_pfc(struct net_device* netdev, struct ieee_pfc* pfc) {
    return -EINVAL;
}

static u8 get_dcbx(struct net_device* netdev) {
    return DCB_CAP_DCBX_LLD_MANAGED | DCB_CAP_DCBX_VER_IEEE;
}

// The kernel keeps the table of DSCP priorities by itself.
static const struct dcbnl_rtnl_ops operations = {
    .ieee_getpfc = get_pfc,
    .ieee_setpfc = set_pfc,
    .getdcbx = get_dcbx,
};

// It has no exit function, so it stays until the guest is rewound.
static int __init softdcb_init(void) {
    struct net_device* netdev;

    rtnl_lock();
    for_each_netdev(&init_net, netdev)
        if (!netdev->dcbnl_ops) netdev->dcbnl_ops = &operations;
    rtnl_unlock();
    return 0;
}

module_init(softdcb_init);
MODULE_DESCRIPTION("Another vendor's refusals of DCB, for the lab's interfaces");
MODULE_LICENSE("Dual MIT/GPL");
