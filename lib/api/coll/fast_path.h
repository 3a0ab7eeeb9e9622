/* SPDX-License-Identifier: MIT */
/*
 * Decides which calls may take coll/node/fast_path.h. Nothing here reports an
 * error: an unusual or invalid call takes the general path, which checks it
 * again.
 */
#ifndef ZCOLL_API_COLL_FAST_PATH_H
#define ZCOLL_API_COLL_FAST_PATH_H

#include "comm/submit.h"
#include "coll/node/early/fast_path.h"

static ALWAYS_INLINE bool zcoll_fast_find_kernel(const struct zcoll_node *node,
						 struct zcoll_fast_call *call)
{
	if ((unsigned int)call->reduction >= ZCOLL_NR_REDUCTIONS ||
	    call->reduction == ZCOLL_PREMUL_SUM)
		return false;
	call->reduce = node->kernels->reduce[call->type][call->reduction];
	return call->reduce;
}

static ALWAYS_INLINE bool zcoll_fast_usable(const struct zcoll_fast_call *call,
					    const void *ptr)
{
	return ptr && !((uintptr_t)ptr &
			(((size_t)1 << zcoll_type_shift(call->type)) - 1));
}

static ALWAYS_INLINE bool zcoll_fast_fit_buffers(const struct zcoll_node *node,
						 struct zcoll_fast_call *call,
						 size_t most)
{
	unsigned int shape = zcoll_operations[call->opcode].shape;
	unsigned int blocks = shape & (ZCOLL_IN_BLOCKS | ZCOLL_OUT_BLOCKS);
	bool gives = !(shape & ZCOLL_ROOT_GIVES) || node->rank == call->root;
	bool takes = !(shape & ZCOLL_ROOT_TAKES) || node->rank == call->root;
	size_t block = call->count << zcoll_type_shift(call->type);
	size_t in_len = shape & ZCOLL_IN_BLOCKS ? block * node->size : block;
	size_t out_len = shape & ZCOLL_OUT_BLOCKS ? block * node->size : block;
	uintptr_t in = (uintptr_t)call->in, out = (uintptr_t)call->out;

	if (!call->count || call->count > most || in_len > most ||
	    (gives && !zcoll_fast_usable(call, call->in)) ||
	    (takes && !zcoll_fast_usable(call, call->out)))
		return false;
	call->block = block;
	call->in_len = gives ? in_len : 0;
	call->out_len = takes ? out_len : 0;
	if (!gives || !takes || in + in_len <= out || out + out_len <= in)
		return true;
	if (blocks == ZCOLL_OUT_BLOCKS)
		return in == out + node->rank * block;
	return blocks != ZCOLL_IN_BLOCKS && in == out;
}

static ALWAYS_INLINE bool zcoll_fast_is_early(const struct zcoll_node *node,
					      enum zcoll_opcode opcode)
{
	return (zcoll_operations[opcode].shape & ZCOLL_ROOTED) &&
	       (node->settings.flags & ZCOLL_RETURN_EARLY) && node->size > 1;
}

/*
 * Completes @call, which holds the arguments. If this returns true, the caller
 * has the turn.
 */
static ALWAYS_INLINE bool zcoll_fast_admit(struct zcoll_comm *comm,
					   struct zcoll_fast_call *call)
{
	unsigned int shape = zcoll_operations[call->opcode].shape;
	const struct zcoll_node *node = comm ? comm->node : NULL;
	bool early = node && zcoll_fast_is_early(node, call->opcode);

	return !(shape & ZCOLL_PREFIX) && node && (early || !node->tree_mode) &&
	       (unsigned int)call->type < ZCOLL_NR_TYPES &&
	       (unsigned int)call->root < (unsigned int)node->size &&
	       (!(shape & ZCOLL_REDUCES) ||
		zcoll_fast_find_kernel(node, call)) &&
	       (call->opcode == ZCOLL_OP_BARRIER ||
		zcoll_fast_fit_buffers(node, call,
				       early ? ZCOLL_EARLY_BLOCK_BYTES :
					       ZCOLL_SMALL_BYTES)) &&
	       zcoll_plain_turn_take(comm);
}

#endif /* ZCOLL_API_COLL_FAST_PATH_H */
