// SPDX-License-Identifier: GPL-2.0-only
#include <rdma/rdma_cm.h>

static inline int probe(struct rdma_cm_id *id)
{
	return rdma_set_min_rnr_timer(id, 0);
}
