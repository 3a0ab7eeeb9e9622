// SPDX-License-Identifier: GPL-2.0-only
/*
 * Charges to the rdma cgroup, counted as for user-space verbs.
 *
 * The cgroup can charge only the current task, and for one device. Our objects
 * are made by workers, on a device that the caller does not know yet. So a call
 * is charged on every device that its context may use, and all but the charges
 * that its object takes over are given back.
 *
 * An owner keeps its charges in a list that only this file touches. A device's
 * removal takes its charges out of those lists.
 */
#include <linux/cgroup_rdma.h>
#include <linux/slab.h>

#include "internal.h"

/**
 * struct zcoll_rdma_charge - one unit of a resource
 * @of_owner: In its owner's list
 * @of_nic: In &zcoll_nic.charges
 * @ib: The device
 * @cg: The cgroup that is charged
 * @type: The resource
 */
struct zcoll_rdma_charge {
	struct list_head of_owner;
	struct list_head of_nic;
	struct ib_device *ib;
	struct rdma_cgroup *cg;
	enum rdmacg_resource_type type;
};

/* Guards every list of charges. Only the cgroup's own lock is taken under it. */
static DEFINE_MUTEX(zcoll_rdma_charges_lock);

#ifdef CONFIG_CGROUP_RDMA
static int zcoll_cgroup_charge(struct zcoll_rdma_charge *charge)
{
	return rdmacg_try_charge(&charge->cg, &charge->ib->cg_device,
				 charge->type);
}

static void zcoll_cgroup_uncharge(struct zcoll_rdma_charge *charge)
{
	rdmacg_uncharge(charge->cg, &charge->ib->cg_device, charge->type);
}
#else
static int zcoll_cgroup_charge(struct zcoll_rdma_charge *charge)
{
	return 0;
}

static void zcoll_cgroup_uncharge(struct zcoll_rdma_charge *charge)
{
}
#endif

/* The caller holds @nic. Returns -EAGAIN at the cgroup's limit. */
static int zcoll_charge_add(struct list_head *owner, struct zcoll_nic *nic,
			    enum rdmacg_resource_type type)
{
	struct zcoll_rdma_charge *charge;
	int err;

	charge = kzalloc(sizeof(*charge), GFP_KERNEL_ACCOUNT);
	if (!charge)
		return -ENOMEM;
	charge->ib = nic->ib;
	charge->type = type;
	err = zcoll_cgroup_charge(charge);
	if (err) {
		kfree(charge);
		return err;
	}
	mutex_lock(&zcoll_rdma_charges_lock);
	list_add(&charge->of_owner, owner);
	list_add(&charge->of_nic, &nic->charges);
	mutex_unlock(&zcoll_rdma_charges_lock);
	return 0;
}

static void zcoll_charge_free(struct zcoll_rdma_charge *charge)
{
	lockdep_assert_held(&zcoll_rdma_charges_lock);
	zcoll_cgroup_uncharge(charge);
	list_del(&charge->of_owner);
	list_del(&charge->of_nic);
	kfree(charge);
}

static bool zcoll_charges_find(const struct list_head *owner,
			       const struct ib_device *ib)
{
	struct zcoll_rdma_charge *charge;

	lockdep_assert_held(&zcoll_rdma_charges_lock);
	list_for_each_entry(charge, owner, of_owner)
		if (!ib || charge->ib == ib)
			return true;
	return false;
}

/* Returns whether @owner has a charge on @ib, or on any device if @ib is NULL. */
bool zcoll_charges_include(const struct list_head *owner,
			   const struct ib_device *ib)
{
	bool found;

	mutex_lock(&zcoll_rdma_charges_lock);
	found = zcoll_charges_find(owner, ib);
	mutex_unlock(&zcoll_rdma_charges_lock);
	return found;
}

/* Releases the charges of @owner, except those on @ib, which may be NULL. */
void zcoll_charges_drop_except(struct list_head *owner,
			       const struct ib_device *ib)
{
	struct zcoll_rdma_charge *charge, *next;

	mutex_lock(&zcoll_rdma_charges_lock);
	list_for_each_entry_safe(charge, next, owner, of_owner)
		if (charge->ib != ib)
			zcoll_charge_free(charge);
	mutex_unlock(&zcoll_rdma_charges_lock);
}

void zcoll_charges_move(struct list_head *to, struct list_head *from)
{
	mutex_lock(&zcoll_rdma_charges_lock);
	list_splice_init(from, to);
	mutex_unlock(&zcoll_rdma_charges_lock);
}

/* Using a device costs a context one handle, and one object for its PD. */
int zcoll_charge_device(struct list_head *allowed, struct zcoll_nic *nic)
{
	LIST_HEAD(charges);
	int err;

	err = zcoll_charge_add(&charges, nic, RDMACG_RESOURCE_HCA_HANDLE) ?:
	      zcoll_charge_add(&charges, nic, RDMACG_RESOURCE_HCA_OBJECT);
	mutex_lock(&zcoll_rdma_charges_lock);
	/* Another thread may have been first. */
	if (!err && !zcoll_charges_find(allowed, nic->ib))
		list_splice_init(&charges, allowed);
	mutex_unlock(&zcoll_rdma_charges_lock);
	zcoll_charges_drop(&charges);
	return err;
}

/*
 * Charges the caller for @count objects on each device that @rdma may use. Each
 * device gets all of them or none. Reaching the cgroup's limit is not an error
 * here: it shows later, as a missing charge.
 */
int zcoll_charge_objects(struct list_head *owner, struct zcoll_rdma *rdma,
			 unsigned int count)
{
	struct zcoll_nic *nic = NULL;
	int ret = 0;

	while ((nic = zcoll_nic_next(nic))) {
		LIST_HEAD(charges);
		unsigned int i;
		int err = 0;

		if (!zcoll_charges_include(&rdma->allowed, nic->ib))
			continue;
		for (i = 0; i < count && !err; i++)
			err = zcoll_charge_add(&charges, nic,
					       RDMACG_RESOURCE_HCA_OBJECT);
		if (err)
			zcoll_charges_drop(&charges);
		else
			zcoll_charges_move(owner, &charges);
		if (err == -ENOMEM)
			ret = err;
	}
	if (ret)
		zcoll_charges_drop(owner);
	return ret;
}

/* Nobody holds @nic any more, so no charge can be added. */
void zcoll_nic_uncharge(struct zcoll_nic *nic)
{
	struct zcoll_rdma_charge *charge, *next;

	mutex_lock(&zcoll_rdma_charges_lock);
	list_for_each_entry_safe(charge, next, &nic->charges, of_nic)
		zcoll_charge_free(charge);
	mutex_unlock(&zcoll_rdma_charges_lock);
}
