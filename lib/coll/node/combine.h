/* SPDX-License-Identifier: MIT */
/* A call's arithmetic: one of our kernels, or the user's function. */
#ifndef ZCOLL_COLL_NODE_COMBINE_H
#define ZCOLL_COLL_NODE_COMBINE_H

#include "core/node.h"

/* As a &zcoll_reduce_fn, for up to ZCOLL_MAX_LOCAL_RANKS inputs. */
void zcoll_combine(const struct zcoll_call *call, void *out,
		   const struct zcoll_inputs *in, size_t count);

/* The same for the running call, over our threads. It honours &zcoll_call.partial. */
void zcoll_combine_large(const struct zcoll_node *node, void *out,
			 const struct zcoll_inputs *in, size_t count);

#endif /* ZCOLL_COLL_NODE_COMBINE_H */
