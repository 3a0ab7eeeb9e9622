// SPDX-License-Identifier: MIT
/* Entry points: partitions, and scattering and gathering by them. */
#include <stdlib.h>

#include "api/coll/call.h"
#include "api/plan/plan.h"

int zcoll_check_part(const char *op, const struct zcoll_partition *partition,
		     int part)
{
	if (!partition)
		return zcoll_error(-EINVAL, "%s: the partition is NULL", op);
	if (part < 0 || part >= partition->nr_parts)
		return zcoll_error(-EINVAL, "%s: %d is not one of %d parts", op,
				   part, partition->nr_parts);
	return 0;
}

int zcoll_partition_destroy(struct zcoll_partition *partition)
{
	if (partition)
		free(partition->intervals);
	free(partition);
	return 0;
}

/*
 * Adjacent intervals are not merged, since a peer may have cut at the same
 * place.
 */
static int collect(const char *op, struct zcoll_partition *p, int part,
		   zcoll_partition_fn fn, void *arg, size_t *total)
{
	for (size_t index = 0;; index++) {
		struct zcoll_interval interval = { 0 }, *intervals;
		int more = fn(part, index, &interval, arg);

		if (more < 0)
			return zcoll_error(
				more,
				"%s: the function returned %d for part %d", op,
				more, part);
		if (!more)
			return 0;
		if (interval.offset > p->count ||
		    interval.count > p->count - interval.offset)
			return zcoll_error(
				-EINVAL,
				"%s: interval %zu of part %d is out of bounds: %zu elements at %zu, in a buffer of %zu",
				op, index, part, interval.count,
				interval.offset, p->count);
		*total += interval.count;
		if (*total > ZCOLL_MAX_ELEMENTS)
			return zcoll_error(
				-EINVAL,
				"%s: the parts are more than any buffer holds",
				op);
		if (!interval.count)
			continue;
		intervals = zcoll_array_grow(p->intervals, p->nr_intervals,
					     sizeof(interval));
		if (!intervals)
			return zcoll_no_memory();
		p->intervals = intervals;
		intervals[p->nr_intervals++] = interval;
	}
}

static int cut(const char *op, size_t count, int nr_parts,
	       zcoll_partition_fn fn, void *arg,
	       struct zcoll_partition **result)
{
	struct zcoll_partition *p;
	size_t total = 0;
	int err = 0;

	if (count > ZCOLL_MAX_ELEMENTS)
		return zcoll_count_too_large(op, count);
	p = calloc(1, sizeof(*p) + ((size_t)nr_parts + 1) * sizeof(size_t));
	if (!p)
		return zcoll_no_memory();
	p->count = count;
	p->nr_parts = nr_parts;
	for (int part = 0; !err && part < nr_parts; part++) {
		err = collect(op, p, part, fn, arg, &total);
		p->first[part + 1] = p->nr_intervals;
	}
	if (err)
		zcoll_partition_destroy(p);
	else
		*result = p;
	return err;
}

static int by_offset(const void *a, const void *b)
{
	const struct zcoll_interval *x = a, *y = b;

	return (x->offset > y->offset) - (x->offset < y->offset);
}

static int find_overlap(struct zcoll_partition *p)
{
	struct zcoll_interval *sorted;

	if (!p->nr_intervals)
		return 0;
	sorted = calloc(p->nr_intervals, sizeof(*sorted));
	if (!sorted)
		return zcoll_no_memory();
	memcpy(sorted, p->intervals, p->nr_intervals * sizeof(*sorted));
	qsort(sorted, p->nr_intervals, sizeof(*sorted), by_offset);
	for (size_t i = 1; i < p->nr_intervals; i++)
		if (sorted[i].offset - sorted[i - 1].offset <
		    sorted[i - 1].count)
			p->overlaps = true;
	free(sorted);
	return 0;
}

static int check_new(const char *op, int nr_parts,
		     struct zcoll_partition **result)
{
	int err = zcoll_check_result(op, result);

	if (!err && nr_parts < 1)
		return zcoll_error(-EINVAL, "%s: %d parts are too few", op,
				   nr_parts);
	return err;
}

int zcoll_partition_create(size_t count, int nr_parts, zcoll_partition_fn fn,
			   void *arg, struct zcoll_partition **partition)
{
	const char *op = "partition_create";
	int err = check_new(op, nr_parts, partition);

	if (!err)
		err = zcoll_check_pointer(op, "the function", fn);
	if (!err)
		err = cut(op, count, nr_parts, fn, arg, partition);
	if (err)
		return err;
	err = find_overlap(*partition);
	if (err) {
		zcoll_partition_destroy(*partition);
		*partition = NULL;
	}
	return err;
}

/*
 * The array is seen as @outer x @length x @inner. The current part begins at
 * @start.
 */
struct slab {
	size_t outer, length, inner;
	const size_t *lengths;
	size_t nr_parts;
	size_t start;
};

static int slab_interval(int part, size_t index,
			 struct zcoll_interval *interval, void *arg)
{
	struct slab *s = arg;
	size_t even = s->length / s->nr_parts +
		      ((size_t)part < s->length % s->nr_parts);
	size_t length = s->lengths ? s->lengths[part] : even;

	if (index == s->outer || !length || !s->inner) {
		s->start += length;
		return 0;
	}
	interval->offset = (index * s->length + s->start) * s->inner;
	interval->count = length * s->inner;
	return 1;
}

static bool adds_up(const size_t *lengths, int nr, size_t total)
{
	for (int i = 0; i < nr; i++)
		if (__builtin_sub_overflow(total, lengths[i], &total))
			return false;
	return !total;
}

int zcoll_partition_axis(const size_t *shape, size_t nr_axes, size_t axis,
			 int nr_parts, const size_t *lengths,
			 struct zcoll_partition **partition)
{
	const char *op = "partition_axis";
	struct slab slab = { 1, 0, 1, lengths, nr_parts, 0 };
	size_t count = 1;
	int err = check_new(op, nr_parts, partition) ?:
			  zcoll_check_pointer(op, "the shape", shape);

	if (err)
		return err;
	if (axis >= nr_axes)
		return zcoll_error(-EINVAL, "%s: %zu is not one of %zu axes",
				   op, axis, nr_axes);
	slab.length = shape[axis];
	for (size_t i = 0; i < nr_axes; i++) {
		if (__builtin_mul_overflow(count, shape[i], &count))
			return zcoll_error(
				-EINVAL,
				"%s: the shape is more than any buffer holds",
				op);
		if (i < axis)
			slab.outer *= shape[i];
		else if (i > axis)
			slab.inner *= shape[i];
	}
	if (lengths && !adds_up(lengths, nr_parts, slab.length))
		return zcoll_error(-EINVAL,
				   "%s: the lengths do not add up to %zu", op,
				   slab.length);
	return cut(op, count, nr_parts, slab_interval, &slab, partition);
}

int zcoll_partition_count(const struct zcoll_partition *partition, int part,
			  size_t *count)
{
	const char *op = "partition_count";
	int err = zcoll_check_part(op, partition, part) ?:
			  zcoll_check_pointer(op, "the result pointer", count);

	if (err)
		return err;
	*count = 0;
	for (size_t i = partition->first[part]; i < partition->first[part + 1];
	     i++)
		*count += partition->intervals[i].count;
	return 0;
}

/* The root's @whole buffer, and each rank's own part of @count elements. */
struct deal {
	enum zcoll_opcode opcode;
	const char *op;
	const char *whole;
	const struct zcoll_partition *partition;
	const void *own;
	size_t count;
	enum zcoll_type type;
	int root;
};

static int check_whole(const struct zcoll_comm *comm, const struct deal *deal)
{
	const struct zcoll_partition *p = deal->partition;
	unsigned int shift = zcoll_type_shift(deal->type);
	bool gathers = deal->opcode == ZCOLL_OP_GATHERV;

	if (!p || p->nr_parts != comm->size)
		return zcoll_error(
			-EINVAL, "%s: the root needs a partition into %d parts",
			deal->op, comm->size);
	if (gathers && p->overlaps)
		return zcoll_error(-EINVAL,
				   "%s: the partition's intervals overlap",
				   deal->op);
	if (zcoll_ranges_overlap(deal->whole, p->count << shift, deal->own,
				 deal->count << shift))
		return zcoll_error(-EINVAL,
				   "%s: the input and the output overlap",
				   deal->op);
	return zcoll_check_buffer(deal->op, gathers ? "output" : "input",
				  deal->whole, p->count, deal->type);
}

/* The parts, in order, form one scattered buffer with uneven blocks. */
static int submit_whole(struct zcoll_comm *comm, const struct deal *deal,
			struct zcoll_call *call, const struct zcoll_opts *opts)
{
	const struct zcoll_partition *p = deal->partition;
	unsigned int shift = zcoll_type_shift(deal->type);
	struct zcoll_buf buf = { 0 };
	struct zcoll_room room;
	struct zcoll_iov *iovs;
	size_t *bounds;
	int err = zcoll_room_get(&room,
				 p->nr_intervals * sizeof(*iovs) +
					 (comm->size + 1) * sizeof(*bounds));

	if (err)
		return err;
	iovs = room.start;
	bounds = (size_t *)(iovs + p->nr_intervals);
	bounds[0] = 0;
	for (int part = 0; part < comm->size; part++) {
		for (size_t i = p->first[part]; i < p->first[part + 1]; i++)
			zcoll_buf_append(&buf, iovs,
					 deal->whole + (p->intervals[i].offset
							<< shift),
					 p->intervals[i].count << shift);
		bounds[part + 1] = buf.len;
	}
	if (deal->opcode == ZCOLL_OP_GATHERV) {
		call->out = buf;
		call->out_bounds = bounds;
	} else {
		call->in = buf;
		call->in_bounds = bounds;
	}
	err = zcoll_call_submit(comm, call, opts);
	zcoll_room_put(&room);
	return err;
}

static int deal_parts(struct zcoll_comm *comm, const struct deal *deal,
		      const struct zcoll_opts *opts)
{
	bool gathers = deal->opcode == ZCOLL_OP_GATHERV;
	struct zcoll_call call = { 0 };
	int err = zcoll_call_init(&call, comm, deal->opcode, deal->type, 0,
				  deal->root);

	if (!err)
		err = zcoll_check_buffer(deal->op, gathers ? "input" : "output",
					 deal->own, deal->count, deal->type);
	if (err)
		return err;
	*(gathers ? &call.in : &call.out) = zcoll_flat(
		deal->own, deal->count << zcoll_type_shift(deal->type));
	if (comm->rank != deal->root)
		return zcoll_call_submit(comm, &call, opts);
	return check_whole(comm, deal) ?: submit_whole(comm, deal, &call, opts);
}

int zcoll_scatter_parts(struct zcoll_comm *comm, const void *in,
			const struct zcoll_partition *partition, void *out,
			size_t count, enum zcoll_type type, int root,
			const struct zcoll_opts *opts)
{
	return deal_parts(comm,
			  &(struct deal){ ZCOLL_OP_SCATTERV, "scatter_parts",
					  in, partition, out, count, type,
					  root },
			  opts);
}

int zcoll_gather_parts(struct zcoll_comm *comm, const void *in, size_t count,
		       void *out, const struct zcoll_partition *partition,
		       enum zcoll_type type, int root,
		       const struct zcoll_opts *opts)
{
	return deal_parts(comm,
			  &(struct deal){ ZCOLL_OP_GATHERV, "gather_parts", out,
					  partition, in, count, type, root },
			  opts);
}
