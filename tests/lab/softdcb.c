// SPDX-License-Identifier: MIT OR GPL-2.0
// Makes the lab's virtual interfaces answer DCB as the drivers of other vendors do, and refuse what
// those refuse. Nothing that it stores has any effect on traffic.

#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/rtnetlink.h>
#include <net/dcbnl.h>

static char* vendor = "bnxt";
module_param(vendor, charp, 0644);
MODULE_PARM_DESC(vendor, "bnxt takes no PFC before ETS; ice takes nothing in a bond, and one entry for a DSCP");

static bool firmware = true;
module_param(firmware, bool, 0644);
MODULE_PARM_DESC(firmware, "The firmware owns DCBX, has PFC on priority 3, and refuses all changes");

static bool no_lossless_queue;
module_param(no_lossless_queue, bool, 0644);
MODULE_PARM_DESC(no_lossless_queue, "Only PFC is refused, as by a bnxt card that has no queue for it");

static struct settings {
    struct ieee_ets ets;
    bool has_ets;
    u8 pfc_mask;
} all_settings[64];

static struct settings* settings_of(struct net_device* netdev) {
    return &all_settings[netdev->ifindex % ARRAY_SIZE(all_settings)];
}

static bool is_ice(void) {
    return sysfs_streq(vendor, "ice");
}

static bool refuses_all(struct net_device* netdev) {
    return firmware || (is_ice() && netif_is_bond_slave(netdev));
}

static int get_pfc(struct net_device* netdev, struct ieee_pfc* pfc) {
    pfc->pfc_cap = IEEE_8021QAZ_MAX_TCS;
    pfc->pfc_en = firmware ? BIT(3) : settings_of(netdev)->pfc_mask;
    return 0;
}

static int set_pfc(struct net_device* netdev, struct ieee_pfc* pfc) {
    if (refuses_all(netdev) || no_lossless_queue || (!is_ice() && !settings_of(netdev)->has_ets)) return -EINVAL;
    settings_of(netdev)->pfc_mask = pfc->pfc_en;
    return 0;
}

static int get_ets(struct net_device* netdev, struct ieee_ets* ets) {
    *ets = settings_of(netdev)->ets;
    return 0;
}

static int set_ets(struct net_device* netdev, struct ieee_ets* ets) {
    if (refuses_all(netdev)) return -EINVAL;
    settings_of(netdev)->ets = *ets;
    settings_of(netdev)->has_ets = true;
    return 0;
}

// The kernel keeps the table of DSCP priorities.
static int set_app(struct net_device* netdev, struct dcb_app* app) {
    if (is_ice() && (refuses_all(netdev) || dcb_ieee_getapp_mask(netdev, app) != 0)) return -EINVAL;
    return dcb_ieee_setapp(netdev, app);
}

static u8 get_dcbx(struct net_device* netdev) {
    return (firmware ? DCB_CAP_DCBX_LLD_MANAGED : DCB_CAP_DCBX_HOST) | DCB_CAP_DCBX_VER_IEEE;
}

static const struct dcbnl_rtnl_ops operations = {
    .ieee_getpfc = get_pfc,
    .ieee_setpfc = set_pfc,
    .ieee_getets = get_ets,
    .ieee_setets = set_ets,
    .ieee_setapp = set_app,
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
MODULE_DESCRIPTION("Other vendors' refusals of DCB, for the lab's interfaces");
MODULE_LICENSE("Dual MIT/GPL");
