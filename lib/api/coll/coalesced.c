// SPDX-License-Identifier: MIT
/*
 * Entry points: many buffers in one collective. Block r of the call is block r
 * of each item in turn, so below this file the call is an ordinary one.
 */
#include "api/coll/call.h"
#include "api/coll/overlap.h"

/* Far more than fit in memory, and few enough that no size overflows. */
#define MAX_ITEMS (SIZE_MAX >> 20)

/**
 * struct items - the arguments, and what follows from them
 * @shift: log2 of the element size
 * @in_blocks: the number of blocks in each item's input
 * @out_blocks: the number of blocks in each item's output
 */
struct items {
	const struct zcoll_item *at;
	size_t nr;
	unsigned int shift;
	size_t rank;
	size_t in_blocks;
	size_t out_blocks;
};

/* Adds an item's buffers; one that is in place counts once, as the larger. */
static void add_item(const struct items *items, const struct zcoll_item *item,
		     struct zcoll_call *call, struct zcoll_footprint *footprint)
{
	size_t block = item->count << items->shift, own = items->rank * block;
	size_t in_len = items->in_blocks * block;
	size_t out_len = items->out_blocks * block;
	const char *in = item->in, *out = item->out;

	if (in_len < out_len && (in == out || in == out + own)) {
		zcoll_intervals_add(&footprint->writes, out, out_len);
	} else if (in == out || (out_len < in_len && out == in + own)) {
		zcoll_intervals_add(&footprint->writes, in, in_len);
		call->overwrites |= in_len == out_len || out != in + own;
	} else {
		zcoll_intervals_add(&footprint->reads, in, in_len);
		zcoll_intervals_add(&footprint->writes, out, out_len);
	}
}

static int check_items(const struct items *items, struct zcoll_call *call,
		       void *room)
{
	struct zcoll_footprint footprint = zcoll_footprint_in(room, items->nr);
	size_t most = (ZCOLL_MAX_BUFFER_BYTES >> items->shift) /
		      max_size(items->in_blocks, items->out_blocks);
	enum zcoll_type type = call->signature.type;
	const char *op = zcoll_call_name(call);
	uint64_t digest = 0;
	size_t total = 0;

	for (size_t i = 0; i < items->nr; i++) {
		const struct zcoll_item *item = &items->at[i];
		size_t count = item->count;
		int err;

		if (unlikely(count > most - total))
			return zcoll_error(
				-EINVAL,
				"%s: count %zu of item %zu makes more than any buffer holds",
				op, count, i);
		digest = hash_mix(digest, count);
		total += count;
		if (!count)
			continue;
		err = zcoll_check_buffer(op, "input", item->in, count, type) ?:
			      zcoll_check_buffer(op, "output", item->out, count,
						 type);
		if (unlikely(err))
			return zcoll_error(err, "%s (item %zu)",
					   zcoll_last_error(), i);
		add_item(items, item, call, &footprint);
	}
	call->signature.count = total;
	call->signature.digest = digest;
	call->block = total << items->shift;
	return zcoll_footprint_check(op, &footprint);
}

/*
 * Makes @buf of the items' inputs or outputs, which have @blocks each. With
 * in == out, a smaller input is our own block of the output.
 */
static ALWAYS_INLINE void string_together(const struct items *items,
					  bool output, size_t blocks,
					  size_t other_blocks,
					  struct zcoll_buf *buf,
					  struct zcoll_iov *iovs)
{
	size_t own = !output && blocks < other_blocks ? items->rank : 0;
	struct zcoll_buf result = { 0 };

	for (size_t block = 0; block < blocks; block++) {
		for (size_t i = 0; i < items->nr; i++) {
			const struct zcoll_item *item = &items->at[i];
			const char *ptr = output ? item->out : item->in;
			size_t len = item->count << items->shift;
			size_t skip = item->in == item->out ? own : 0;

			if (len)
				zcoll_buf_append(&result, iovs,
						 ptr + (block + skip) * len,
						 len);
		}
	}
	*buf = result;
}

static void take_items(const struct items *items, struct zcoll_call *call,
		       struct zcoll_iov *iovs)
{
	string_together(items, false, items->in_blocks, items->out_blocks,
			&call->in, iovs);
	iovs += items->nr * items->in_blocks;
	string_together(items, true, items->out_blocks, items->in_blocks,
			&call->out, iovs);
}

static int coalesced(struct zcoll_comm *comm, enum zcoll_opcode opcode,
		     const struct zcoll_item *at, size_t nr,
		     enum zcoll_type type, enum zcoll_reduction reduction,
		     const struct zcoll_opts *opts)
{
	const char *op = zcoll_operations[opcode].name;
	struct zcoll_call call;
	struct zcoll_room room;
	struct items items;
	size_t iovs;
	int err = zcoll_call_init(&call, comm, opcode, type, reduction, 0);

	if (err)
		return err;
	if (nr && !at)
		return zcoll_error(-EINVAL, "%s: the array of items is NULL",
				   op);
	if (nr > MAX_ITEMS)
		return zcoll_error(
			-EINVAL, "%s: %zu items are more than any array holds",
			op, nr);
	items = (struct items){
		.at = at,
		.nr = nr,
		.shift = zcoll_type_shift(type),
		.rank = comm->rank,
		.in_blocks = call.shape & ZCOLL_IN_BLOCKS ? comm->size : 1,
		.out_blocks = call.shape & ZCOLL_OUT_BLOCKS ? comm->size : 1,
	};
	/* The room holds the footprint first, and then the iov entries. */
	iovs = nr * (items.in_blocks + items.out_blocks);
	err = zcoll_room_get(&room, max_size(zcoll_footprint_bytes(nr),
					     iovs * sizeof(struct zcoll_iov)));
	if (err)
		return err;
	err = check_items(&items, &call, room.start);
	if (!err) {
		take_items(&items, &call, room.start);
		err = zcoll_call_submit(comm, &call, opts);
	}
	zcoll_room_put(&room);
	return err;
}

int zcoll_allreduce_coalesced(struct zcoll_comm *comm,
			      const struct zcoll_item *items, size_t nr,
			      enum zcoll_type type,
			      enum zcoll_reduction reduction,
			      const struct zcoll_opts *opts)
{
	return coalesced(comm, ZCOLL_OP_ALLREDUCE_COALESCED, items, nr, type,
			 reduction, opts);
}

int zcoll_allgather_coalesced(struct zcoll_comm *comm,
			      const struct zcoll_item *items, size_t nr,
			      enum zcoll_type type,
			      const struct zcoll_opts *opts)
{
	return coalesced(comm, ZCOLL_OP_ALLGATHER_COALESCED, items, nr, type, 0,
			 opts);
}

int zcoll_reduce_scatter_coalesced(struct zcoll_comm *comm,
				   const struct zcoll_item *items, size_t nr,
				   enum zcoll_type type,
				   enum zcoll_reduction reduction,
				   const struct zcoll_opts *opts)
{
	return coalesced(comm, ZCOLL_OP_REDUCE_SCATTER_COALESCED, items, nr,
			 type, reduction, opts);
}
