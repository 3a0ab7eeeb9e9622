// SPDX-License-Identifier: GPL-2.0-only
/*
 * Who may use an RDMA device: whoever can open its node in /dev/infiniband.
 *
 * We open the node in the caller's task, so its mode, the device cgroup, security
 * modules and namespaces all decide as they do for user-space verbs. The caller
 * may have put any file at that path, so the open file says which device it is.
 */
#include <linux/cdev.h>
#include <linux/file.h>
#include <linux/nsproxy.h>

#include "internal.h"

/* As many as ib_uverbs makes. */
#define ZCOLL_UVERBS_NODES 256

/* The class device behind @file, or NULL if that is not a node of ib_uverbs. */
static struct device *zcoll_uverbs_device(struct file *file)
{
	struct inode *inode = file_inode(file);
	struct kobject *parent;
	struct device *dev;

	if (!S_ISCHR(inode->i_mode) || !inode->i_cdev)
		return NULL;
	parent = inode->i_cdev->kobj.parent;
	if (!parent || !zcoll_is_device(parent))
		return NULL;
	dev = kobj_to_dev(parent);
	if (!dev->class || strcmp(dev->class->name, "infiniband_verbs"))
		return NULL;
	return dev;
}

/* Its attribute "ibdev" is the only published link to the RDMA device. */
static struct zcoll_nic *zcoll_uverbs_nic(struct device *dev, char *page)
{
	const struct attribute_group **group = (void *)dev->groups;
	struct device_attribute *ibdev;
	struct attribute **attr;

	if (!group || !*group || !(*group)->attrs)
		return NULL;
	for (attr = (*group)->attrs; *attr; attr++) {
		ibdev = container_of(*attr, typeof(*ibdev), attr);
		if (!strcmp((*attr)->name, "ibdev") && ibdev->show &&
		    ibdev->show(dev, ibdev, page) > 0)
			return zcoll_nic_get_by_name(strim(page));
	}
	return NULL;
}

/* Returns the device with a reference, or NULL if the caller has none there. */
static struct zcoll_nic *zcoll_uverbs_open(unsigned int number, char *page)
{
	struct zcoll_nic *nic = NULL;
	struct device *dev;
	struct file *file;

	snprintf(page, PAGE_SIZE, "/dev/infiniband/uverbs%u", number);
	file = filp_open(page, O_RDWR | O_NONBLOCK | O_NOCTTY, 0);
	if (IS_ERR(file))
		return PTR_ERR(file) == -ENOMEM ? ERR_CAST(file) : NULL;
	dev = zcoll_uverbs_device(file);
	if (dev)
		nic = zcoll_uverbs_nic(dev, page);
	fput(file);
	return nic;
}

static bool zcoll_nic_offered(const struct zcoll_nic *nic)
{
	return zcoll_nic_usable(nic) &&
	       rdma_dev_access_netns(nic->ib, current->nsproxy->net_ns);
}

/* The usable devices of the caller's namespace, less those in @permits. */
static unsigned int zcoll_nics_missing(const struct list_head *permits)
{
	struct zcoll_nic *nic = NULL;
	unsigned int count = 0;

	while ((nic = zcoll_nic_next(nic)))
		count += zcoll_nic_offered(nic) &&
			 !zcoll_charges_include(permits, nic->ib);
	return count;
}

/*
 * Looks for @wanted devices that the caller can open and that are not yet in
 * @permits, and returns how many it found. With @limited it also adds them, and
 * sets that if the rdma cgroup refuses one.
 */
static int zcoll_access_scan(struct list_head *permits, unsigned int wanted,
			     bool *limited)
{
	unsigned int number, found = 0;
	struct zcoll_nic *nic;
	int err = 0;
	char *page;

	if (!wanted)
		return 0;
	page = (char *)get_zeroed_page(GFP_KERNEL);
	if (!page)
		return -ENOMEM;
	for (number = 0; number < ZCOLL_UVERBS_NODES && found < wanted && !err;
	     number++) {
		nic = zcoll_uverbs_open(number, page);
		err = PTR_ERR_OR_ZERO(nic);
		if (IS_ERR_OR_NULL(nic))
			continue;
		if (zcoll_nic_offered(nic) &&
		    !zcoll_charges_include(permits, nic->ib)) {
			found++;
			if (limited)
				err = zcoll_charge_device(permits, nic);
		}
		zcoll_nic_put(nic);
		if (err == -EAGAIN) {
			*limited = true;
			err = 0;
		}
	}
	free_page((unsigned long)page);
	return err ?: found;
}

/* How many devices the caller could use. */
unsigned int zcoll_access_count(void)
{
	LIST_HEAD(none);
	int found = zcoll_access_scan(&none, zcoll_nics_missing(&none), NULL);

	return max(found, 0);
}

/*
 * Lets @rdma use each device that the caller can open. Like an open descriptor,
 * that lasts whatever becomes of the node. Returns -EACCES if there are devices
 * and it has none, or -EAGAIN if that is the rdma cgroup's doing.
 */
int zcoll_access_update(struct zcoll_rdma *rdma)
{
	unsigned int wanted = zcoll_nics_missing(&rdma->permits);
	bool limited = false;
	int ret = zcoll_access_scan(&rdma->permits, wanted, &limited);

	if (ret < 0)
		return ret;
	if (!wanted || zcoll_charges_include(&rdma->permits, NULL))
		return 0;
	return limited ? -EAGAIN : -EACCES;
}
