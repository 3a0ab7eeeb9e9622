/* SPDX-License-Identifier: GPL-2.0-only */
/* What older kernels lack. Each HAVE_ macro comes from a file in probes/. */
#ifndef ZCOLL_COMPAT_H
#define ZCOLL_COMPAT_H

#include <linux/mm.h>

#include "probes.h"

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}

static inline void vm_flags_clear(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#ifndef HAVE_RDMA_SET_MIN_RNR_TIMER
struct rdma_cm_id;

static inline int zcoll_no_rnr_timer(struct rdma_cm_id *id, u8 timer)
{
	return -EOPNOTSUPP;
}

#define rdma_set_min_rnr_timer zcoll_no_rnr_timer
#endif

#endif /* ZCOLL_COMPAT_H */
