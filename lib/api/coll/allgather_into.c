// SPDX-License-Identifier: MIT
/*
 * Entry point: an even allgather with a separate output buffer for each rank.
 */
#include "api/coll/call.h"
#include "api/coll/overlap.h"

/* @room holds an iov entry for each rank, and then the footprint. */
static int take_outputs(const struct zcoll_comm *comm, struct zcoll_call *call,
			void *const *outs, void *room)
{
	struct zcoll_iov *iovs = room;
	struct zcoll_footprint footprint =
		zcoll_footprint_in(iovs + comm->size, comm->size);
	const char *op = zcoll_call_name(call);

	call->out = zcoll_flat(NULL, 0);
	for (int i = 0; i < comm->size; i++) {
		int err = zcoll_check_buffer(op, "output", outs[i],
					     call->signature.count,
					     call->signature.type);

		if (err)
			return zcoll_error(err, "%s (block %d)",
					   zcoll_last_error(), i);
		zcoll_buf_append(&call->out, iovs, outs[i], call->block);
		zcoll_intervals_add(&footprint.writes, outs[i], call->block);
	}
	if (call->in.ptr != outs[comm->rank])
		zcoll_intervals_add(&footprint.reads, call->in.ptr,
				    call->block);
	return zcoll_footprint_check(op, &footprint);
}

static int take_input(const struct zcoll_comm *comm, struct zcoll_call *call,
		      const void *in, size_t count)
{
	unsigned int shift = zcoll_type_shift(call->signature.type);
	const char *op = zcoll_call_name(call);

	if (count > (ZCOLL_MAX_BUFFER_BYTES >> shift) / comm->size)
		return zcoll_count_too_large(op, count);
	call->signature.count = count;
	call->block = count << shift;
	call->in = zcoll_flat(in, call->block);
	return zcoll_check_buffer(op, "input", in, count, call->signature.type);
}

int zcoll_allgather_into(struct zcoll_comm *comm, const void *in,
			 void *const *outs, size_t count, enum zcoll_type type,
			 const struct zcoll_opts *opts)
{
	struct zcoll_call call;
	struct zcoll_room room;
	int err = zcoll_call_init(&call, comm, ZCOLL_OP_ALLGATHER, type, 0, 0);

	if (err)
		return err;
	err = zcoll_check_pointer("allgather", "the array of outputs", outs) ?:
		      take_input(comm, &call, in, count);
	if (!err)
		err = zcoll_room_get(&room,
				     comm->size * sizeof(struct zcoll_iov) +
					     zcoll_footprint_bytes(comm->size));
	if (err)
		return err;
	err = take_outputs(comm, &call, outs, room.start) ?:
		      zcoll_call_submit(comm, &call, opts);
	zcoll_room_put(&room);
	return err;
}
