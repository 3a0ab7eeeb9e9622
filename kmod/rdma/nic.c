// SPDX-License-Identifier: GPL-2.0-only
/* The table of RDMA devices, references to them, and what each one supports. */
#include <linux/wait_bit.h>

#include "internal.h"

struct workqueue_struct *zcoll_cm_wq;

/* Indexed by ib_device.index. References are taken under the array's lock. */
static DEFINE_XARRAY(zcoll_nics);
/* The kobj_type of every struct device; set when the first RDMA device appears. */
static const struct kobj_type *zcoll_device_type;

int zcoll_nic_publish(struct zcoll_nic *nic)
{
	WRITE_ONCE(zcoll_device_type, nic->ib->dev.kobj.ktype);
	return xa_insert(&zcoll_nics, nic->ib->index, nic, GFP_KERNEL);
}

/* After this, no lookup returns @nic. */
void zcoll_nic_unpublish(struct zcoll_nic *nic)
{
	xa_erase(&zcoll_nics, nic->ib->index);
}

/*
 * Fills @sg for a range, with at most one entry a page. Returns how many it
 * used.
 */
unsigned int zcoll_sg_fill(struct ib_device *ib, struct scatterlist *sg,
			   struct zcoll_region *region, u64 place, u32 length)
{
	struct page **page = zcoll_region_pages(region, place);
	unsigned int offset = offset_in_page(place), n = 0;
	size_t max = ib_dma_max_seg_size(ib);

	if (ib->dma_device)
		max = min(max, dma_max_mapping_size(ib->dma_device));
	sg_init_table(sg, DIV_ROUND_UP(offset + length, PAGE_SIZE));
	for (; length; page++, offset = 0) {
		u32 bytes = min_t(u32, length, PAGE_SIZE - offset);

		if (n && page_folio(page[0]) == page_folio(page[-1]) &&
		    page_to_pfn(page[0]) == page_to_pfn(page[-1]) + 1 &&
		    sg[n - 1].length + bytes <= max)
			sg[n - 1].length += bytes;
		else
			sg_set_page(&sg[n++], *page, bytes, offset);
		length -= bytes;
	}
	sg_mark_end(&sg[n - 1]);
	return n;
}

void zcoll_nic_put(struct zcoll_nic *nic)
{
	atomic_t *nr_users = &nic->nr_users;

	if (atomic_dec_and_test(nr_users))
		wake_up_var(nr_users);
}

/*
 * Drops @last, and returns the next device with a reference. NULL means the
 * first.
 */
struct zcoll_nic *zcoll_nic_next(struct zcoll_nic *last)
{
	unsigned long index = last ? last->ib->index + 1UL : 0;
	struct zcoll_nic *nic;

	if (last)
		zcoll_nic_put(last);
	xa_lock(&zcoll_nics);
	nic = xa_find(&zcoll_nics, &index, ULONG_MAX, XA_PRESENT);
	if (nic)
		atomic_inc(&nic->nr_users);
	xa_unlock(&zcoll_nics);
	return nic;
}

/* This and the next return NULL if the removal of the device has begun. */
struct zcoll_nic *zcoll_nic_get(const struct ib_device *ib)
{
	struct zcoll_nic *nic = zcoll_nic_next(NULL);

	while (nic && nic->ib != ib)
		nic = zcoll_nic_next(nic);
	return nic;
}

struct zcoll_nic *zcoll_nic_get_by_name(const char *name)
{
	struct zcoll_nic *nic = zcoll_nic_next(NULL);

	while (nic && strncmp(nic->ib->name, name, sizeof(nic->ib->name)))
		nic = zcoll_nic_next(nic);
	return nic;
}

/* Whether @kobj is part of a struct device. The driver core exports no test. */
bool zcoll_is_device(const struct kobject *kobj)
{
	return kobj->ktype == READ_ONCE(zcoll_device_type);
}

/* Returns the device's largest page size that divides PAGE_SIZE, or 0. */
unsigned int zcoll_mr_page_size(const struct ib_device_attr *attr)
{
	unsigned long sizes = attr->page_size_cap & GENMASK(PAGE_SHIFT, 0);

	return sizes ? rounddown_pow_of_two(sizes) : 0;
}

/* Returns how many system pages one MR of the device holds, which may be 0. */
unsigned int zcoll_key_max_pages(const struct ib_device_attr *attr)
{
	u64 bytes = (u64)min(attr->max_fast_reg_page_list_len, ZCOLL_KEY_PAGES) *
		    zcoll_mr_page_size(attr);

	return min(bytes, attr->max_mr_size) >> PAGE_SHIFT;
}

bool zcoll_nic_usable(const struct zcoll_nic *nic)
{
	const struct ib_device_attr *attr = &nic->ib->attrs;

	/* iWARP reads into MRs, which rdma_rw makes of whole pages. */
	if (rdma_protocol_iwarp(nic->ib, rdma_start_port(nic->ib)) &&
	    !(attr->page_size_cap & PAGE_SIZE))
		return false;
	return attr->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS &&
	       zcoll_key_max_pages(attr) && attr->max_qp_rd_atom &&
	       attr->max_send_sge >= ZCOLL_MESSAGE_PAGES &&
	       attr->max_recv_sge >= ZCOLL_MESSAGE_PAGES;
}
