// SPDX-License-Identifier: GPL-2.0-only
/*
 * Access control: a task may use an RDMA device if it can open the device's
 * node in /dev/infiniband.
 *
 * We open the node in the caller's task, so its mode, the device cgroup,
 * security modules and namespaces all decide as they do for user-space verbs.
 * The caller may have put any file at that path, so we identify the device from
 * the open file.
 */
#include <linux/cdev.h>
#include <linux/file.h>
#include <linux/nsproxy.h>

#include "internal.h"

/* The most nodes that ib_uverbs creates. */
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

/*
 * Returns the device behind uverbs<@number> with a reference, NULL if the
 * caller cannot open such a node, or -ENOMEM.
 */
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

static bool zcoll_nic_visible(const struct zcoll_nic *nic)
{
	return zcoll_nic_usable(nic) &&
	       rdma_dev_access_netns(nic->ib, current->nsproxy->net_ns);
}

/* Counts the usable devices in the caller's namespace that are not in @allowed. */
static unsigned int zcoll_nics_missing(const struct list_head *allowed)
{
	struct zcoll_nic *nic = NULL;
	unsigned int count = 0;

	while ((nic = zcoll_nic_next(nic)))
		count += zcoll_nic_visible(nic) &&
			 !zcoll_charges_include(allowed, nic->ib);
	return count;
}

/*
 * Looks for @wanted devices that the caller can open and that are not yet in
 * @allowed, and returns how many it found. If @limited is not NULL, also adds
 * them to @allowed, and sets *@limited if the rdma cgroup refuses one.
 */
static int zcoll_access_scan(struct list_head *allowed, unsigned int wanted,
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
		if (zcoll_nic_visible(nic) &&
		    !zcoll_charges_include(allowed, nic->ib)) {
			found++;
			if (limited)
				err = zcoll_charge_device(allowed, nic);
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

/* Returns how many devices the caller could use. */
unsigned int zcoll_access_count(void)
{
	LIST_HEAD(none);
	int found = zcoll_access_scan(&none, zcoll_nics_missing(&none), NULL);

	return max(found, 0);
}

/*
 * Lets @rdma use each device that the caller can open. As with an open
 * descriptor, later changes to the node do not withdraw that. Returns -EACCES
 * if there are devices and it may use none, or -EAGAIN if the rdma cgroup is
 * the reason.
 */
int zcoll_access_update(struct zcoll_rdma *rdma)
{
	unsigned int wanted = zcoll_nics_missing(&rdma->allowed);
	bool limited = false;
	int ret = zcoll_access_scan(&rdma->allowed, wanted, &limited);

	if (ret < 0)
		return ret;
	if (!wanted || zcoll_charges_include(&rdma->allowed, NULL))
		return 0;
	return limited ? -EAGAIN : -EACCES;
}
