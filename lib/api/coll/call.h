/* SPDX-License-Identifier: MIT */
/* What the entry points of all collectives do to make a call, and to run it. */
#ifndef ZCOLL_API_COLL_CALL_H
#define ZCOLL_API_COLL_CALL_H

#include "api/check.h"
#include "async/pool.h"
#include "core/call.h"

/* Enough for 256 coalesced items on 8 ranks. */
#define ZCOLL_ROOM_BYTES (40 * KIB)

/*
 * Memory for the iov entries and bounds of one call; on the stack if they fit.
 */
struct zcoll_room {
	void *start;
	size_t bytes;
	char stack[ZCOLL_ROOM_BYTES] ALIGNED(16);
};

static inline int zcoll_room_get(struct zcoll_room *room, size_t bytes)
{
	room->bytes = bytes;
	room->start = bytes <= sizeof(room->stack) ? room->stack :
						     zcoll_pool_get(bytes);
	return room->start ? 0 : zcoll_no_memory();
}

static inline void zcoll_room_put(struct zcoll_room *room)
{
	if (room->start != room->stack)
		zcoll_pool_put(room->start, room->bytes);
}

static inline const char *zcoll_call_name(const struct zcoll_call *call)
{
	return zcoll_operations[call->signature.opcode].name;
}

/*
 * Clears in short steps, or the compiler would use a string instruction that is
 * slow to start.
 */
static ALWAYS_INLINE void zcoll_call_clear(struct zcoll_call *call)
{
#pragma GCC unroll 16
	for (size_t done = 0; done < sizeof(*call); done += 32)
		memset((char *)call + done, 0,
		       min_size(sizeof(*call) - done, 32));
}

/*
 * Checks the arguments that are not buffers, and starts @call with them.
 * An operation that lacks a reduction or a root passes 0.
 */
static ALWAYS_INLINE int
zcoll_call_init(struct zcoll_call *call, const struct zcoll_comm *comm,
		enum zcoll_opcode opcode, enum zcoll_type type,
		enum zcoll_reduction reduction, int root)
{
	const char *op = zcoll_operations[opcode].name;
	int err = zcoll_check_comm(op, comm) ?: zcoll_check_type(op, type);

	zcoll_call_clear(call);
	if (unlikely(err))
		return err;
	call->shape = zcoll_operations[opcode].shape;
	call->signature.opcode = opcode;
	call->signature.type = type;
	call->signature.reduction = reduction;
	call->signature.root = root;
	if (unlikely(root < 0 || root >= comm->size))
		return zcoll_error(-EINVAL,
				   "%s: root %d is not a rank from 0 to %d", op,
				   root, comm->size - 1);
	if (unlikely((unsigned int)reduction >= ZCOLL_NR_REDUCTIONS))
		return reduction == ZCOLL_USER ?
			       0 :
			       zcoll_error(-EINVAL, "%s: %d is not a reduction",
					   op, reduction);
	if (!(call->shape & ZCOLL_REDUCES))
		return 0;
	call->reduce = comm->node->kernels->reduce[type][reduction];
	if (unlikely(!call->reduce))
		return zcoll_error(-EINVAL,
				   "%s: reduction %s is for integers, not %s",
				   op, zcoll_reduction_name(reduction),
				   zcoll_type_name(type));
	return 0;
}

/* Takes the scale or the function that the reduction needs from our @opts. */
int zcoll_call_take_operands(struct zcoll_call *call,
			     const struct zcoll_opts *opts);

/* Completes @call from the caller's options, which may be NULL, and runs it. */
int zcoll_call_submit(struct zcoll_comm *comm, struct zcoll_call *call,
		      const struct zcoll_opts *user);

#endif /* ZCOLL_API_COLL_CALL_H */
