// SPDX-License-Identifier: GPL-2.0-only
/*
 * What DKMS installs as zcoll_rdma.ko if rdma/ is not built, since it installs
 * all the modules of a package or none. This one says why, and does not load.
 */
#include <linux/module.h>

static int __init zcoll_refuse(void)
{
	pr_err("zcoll_rdma: not built for this kernel; see make.log under /var/lib/dkms/zcoll\n");
	return -EOPNOTSUPP;
}
module_init(zcoll_refuse);

MODULE_DESCRIPTION("Placeholder: RDMA for /dev/zcoll was not built");
MODULE_LICENSE("GPL");
