// SPDX-License-Identifier: MIT
/* The steps of an operation, and its memory. */
#include <errno.h>
#include <string.h>

#include "mpi/across/across.h"
#include "mpi/calls/run.h"

#define ALIGNMENT ((size_t)16)
/* For what the run of a small call needs. */
#define SPARE_ROOM (2 * KIB)

#define for_each_data(each, blocks)              \
	for (struct data *each = (blocks)->data; \
	     (each) < (blocks)->data + (blocks)->nr; (each)++)

struct scratch {
	struct scratch *next;
	char bytes[] ALIGNED(ALIGNMENT);
};

void *operation_alloc(struct operation *op, size_t bytes)
{
	struct scratch *scratch;

	bytes = round_up(bytes, ALIGNMENT);
	if (likely(bytes <= op->room.size)) {
		op->room.start += bytes;
		op->room.size -= bytes;
		return op->room.start - bytes;
	}
	scratch = malloc(sizeof(*scratch) + bytes);
	if (!scratch)
		return NULL;
	scratch->next = op->scratch;
	op->scratch = scratch;
	return scratch->bytes;
}

static void free_scratch(struct operation *op, const struct scratch *kept)
{
	while (op->scratch != kept) {
		struct scratch *scratch = op->scratch;

		op->scratch = scratch->next;
		if (!op->leaks)
			free(scratch);
	}
}

int operation_init(struct operation *op, const struct args *args,
		   struct comm *comm, struct room *room)
{
	bool reduces = call_has(args->call, REDUCES);
	size_t nr = call_has(args->call, UNEVEN) && !reduces ? comm->size : 1;
	size_t nr_counts =
		reduces && call_has(args->call, SEND_BLOCKS) ? comm->size : 0;
	size_t bytes =
		2 * nr * (sizeof(struct data) + 2 * sizeof(struct zcoll_span)) +
		2 * nr_counts * sizeof(size_t) + SPARE_ROOM;

	op->args = *args;
	op->comm = comm;
	op->in.nr = op->out.nr = 0;
	op->in_place = op->preloads = op->needs_host = op->leaks = false;
	op->route = ROUTE_WHOLE;
	op->gathered = NULL;
	op->taken = NULL;
	op->message = NULL;
	op->hosted = 0;
	op->check = NULL;
	op->scratch = NULL;
	if (unlikely(bytes > room->size)) {
		free(room->start);
		room->start = malloc(bytes);
		room->size = room->start ? bytes : 0;
		if (!room->start)
			return -ENOMEM;
	}
	op->room = *room;
	op->in.data = operation_alloc(op, 2 * nr * sizeof(struct data));
	op->out.data = op->in.data + nr;
	op->in.nr = op->out.nr = 1;
	data_none(op->in.data);
	data_none(op->out.data);
	op->counts = nr_counts ?
			     operation_alloc(op, nr_counts * sizeof(size_t)) :
			     NULL;
	return 0;
}

/* The least range that holds all of @blocks that are used where they lie. */
static void find_range(const struct blocks *blocks, uintptr_t *start,
		       uintptr_t *end)
{
	*start = UINTPTR_MAX;
	*end = 0;
	for_each_data(data, blocks)
	{
		if (!data->bytes || !data->layout.dense)
			continue;
		*start = min_size(*start, (uintptr_t)data->ptr);
		*end = max_size(*end, (uintptr_t)data->ptr + data->bytes);
	}
}

static bool may_overlap(const struct operation *op)
{
	uintptr_t in, in_end, out, out_end;

	find_range(&op->in, &in, &in_end);
	find_range(&op->out, &out, &out_end);
	return in < out_end && out < in_end;
}

/*
 * MPI forbids overlap, but hosts often tolerate it. The library finds it in an uneven
 * call on its own, and exactly.
 */
static bool must_copy_input(const struct operation *op)
{
	if (op->route == ROUTE_ACROSS && op->in_place)
		return (calls[op->args.call].shape & BOTH_BLOCKS) ==
		       BOTH_BLOCKS;
	if (op->in_place ||
	    (op->route != ROUTE_ACROSS && operation_has(op, UNEVEN)))
		return false;
	return may_overlap(op);
}

static bool must_copy_operands(const struct operation *op)
{
	const struct reducer *reducer = &op->reducer;
	uintptr_t in = (uintptr_t)op->in.data->ptr,
		  out = (uintptr_t)op->out.data->ptr;
	size_t unit = reducer->unit >> (reducer->parts - 1);
	size_t alignment = min_size(unit & -unit, sizeof(double));

	return reducer->to_boolean || reducer->tail ||
	       ((in | out) & (alignment - 1)) || (in != out && may_overlap(op));
}

static int stage(const struct operation *op, const struct blocks *blocks,
		 bool all)
{
	handle held = 0;
	int err = 0;

	for_each_data(data, blocks)
	{
		if (likely(data->layout.dense && !all) || err)
			continue;
		err = data_stage(data);
		if (!err && op->args.form != BLOCKING &&
		    data->layout.type != held)
			err = data_hold_type(data);
		held = data->layout.type;
	}
	return err;
}

static bool any_staged(const struct blocks *blocks)
{
	for_each_data(data, blocks) if (data->staged) return true;
	return false;
}

static size_t nr_givers(const struct operation *op)
{
	return operation_has(op, RECV_BLOCKS) ? op->comm->size : 1;
}

static int open_reduction(struct operation *op)
{
	bool all = must_copy_operands(op);
	int err = stage(op, &op->in, all) ?: stage(op, &op->out, all);

	if (!err && !op->reducer.native && op->args.form != BLOCKING)
		err = data_hold_type(op->in.data);
	if (!err &&
	    (op->route == ROUTE_GATHERED || op->route == ROUTE_HOSTED)) {
		/* Only the root of a blocking call gets the others' inputs. */
		size_t nr = op->args.call == CALL_REDUCE &&
					    !operation_takes(op) &&
					    op->args.form == BLOCKING ?
				    0 :
				    op->comm->size;

		op->gathered =
			operation_alloc(op, nr * op->total * op->reducer.unit);
		err = op->gathered ? 0 : -ENOMEM;
	}
	return err;
}

/* A giver may fill only the start of its block, and all of a staged one is unpacked. */
static int open_copy(struct operation *op)
{
	int err = stage(op, &op->in, must_copy_input(op)) ?:
			  stage(op, &op->out, false);

	op->preloads = own_blocks_differ(op);
	if (!err && unlikely(any_staged(&op->out)) && !op->preloads) {
		op->taken = operation_alloc(op, nr_givers(op) * sizeof(size_t));
		err = op->taken ? 0 : -ENOMEM;
	}
	return err;
}

int operation_open(struct operation *op)
{
	int err = operation_has(op, REDUCES) ? open_reduction(op) :
					       open_copy(op);

	operation_keep_memory(op);
	return err;
}

static int pack(const struct operation *op, const struct blocks *blocks)
{
	int err = 0;

	for_each_data(data, blocks) if (unlikely(data->staged) && !err)
		err = data_pack(data, comm_handle(op->comm));
	return err;
}

/* Turns each little-endian integer of @size bytes into 0 or 1. */
static void to_boolean(char *data, size_t bytes, size_t size)
{
	for (char *at = data; at < data + bytes; at += size) {
		char any = 0;

		for (size_t i = 0; i < size; i++) {
			any |= at[i];
			at[i] = 0;
		}
		*at = !!any;
	}
}

int operation_load(struct operation *op)
{
	int err = pack(op, &op->in) ?: op->preloads ? pack(op, &op->out) : 0;

	op->message = NULL;
	if (unlikely(op->taken))
		memset(op->taken, 0xff, nr_givers(op) * sizeof(size_t));
	if (operation_has(op, REDUCES) && op->reducer.to_boolean && !err)
		to_boolean(op->in.data->ptr, op->in.data->bytes,
			   op->reducer.unit);
	return err;
}

/* Those that are not yet staged are dense, so this does not call the host. */
static int restage(const struct blocks *blocks)
{
	int err = 0;

	for_each_data(data, blocks) if (!err && !data->staged && data->bytes)
		err = data_stage(data) ?: data_pack(data, 0);
	return err;
}

int operation_restage(struct operation *op)
{
	op->preloads = true;
	return restage(&op->in) ?: restage(&op->out);
}

int operation_run(struct operation *op)
{
	if (operation_is_empty(op))
		return 0;
	if (op->route == ROUTE_ACROSS)
		return across_run(op);
	return operation_has(op, REDUCES) ? run_reduction(op) : run_copy(op);
}

static int unpack(struct operation *op)
{
	int nr = operation_has(op, UNEVEN) ? 1 : (int)nr_givers(op), err = 0;
	handle comm = comm_handle(op->comm);

	/* The root of a scatter in place has no output. */
	if (op->in_place && operation_has(op, ROOT_GIVES))
		return 0;
	for_each_data(data, &op->out)
	{
		if (likely(!data->staged) || err)
			continue;
		if (op->taken)
			err = data_keep_rest(data,
					     op->taken + (data - op->out.data),
					     nr, comm);
		err = err ?: data_unpack(data, comm);
	}
	return err;
}

int operation_store(struct operation *op, int err)
{
	if (!err && op->gathered && !operation_is_empty(op))
		err = fold_gathered(op);
	if (!err)
		err = unpack(op);
	free_scratch(op, op->opened.scratch);
	op->room = op->opened.room;
	return err;
}

void operation_close(struct operation *op)
{
	if (likely(!op->leaks)) {
		for_each_data(data, &op->in) data_close(data);
		for_each_data(data, &op->out) data_close(data);
	}
	free_scratch(op, NULL);
}
