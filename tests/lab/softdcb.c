// SPDX-License-Identifier: MIT OR GPL-2.0
// Gives the lab's virtual interfaces what an adapter with data center bridging has: PFC settings
// that `dcb` can set and read. They are only remembered, and no traffic obeys them.

#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/rtnetlink.h>
#include <net/dcbnl.h>

static struct ieee_pfc settings[64];  // by the interface's index

static int get_pfc(struct net_device* netdev, struct ieee_pfc* pfc) {
    *pfc = settings[netdev->ifindex];
    pfc->pfc_cap = IEEE_8021QAZ_MAX_TCS;
    return 0;
}

static int set_pfc(struct net_device* netdev, struct ieee_pfc* pfc) {
    settings[netdev->ifindex] = *pfc;
    return 0;
}

static u8 get_dcbx(struct net_device* netdev) {
    return DCB_CAP_DCBX_HOST | DCB_CAP_DCBX_VER_IEEE;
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
        if (!netdev->dcbnl_ops && netdev->ifindex < ARRAY_SIZE(settings))
            netdev->dcbnl_ops = &operations;
    rtnl_unlock();
    return 0;
}

module_init(softdcb_init);
MODULE_DESCRIPTION("PFC settings for the lab's interfaces");
MODULE_LICENSE("Dual MIT/GPL");
