/* SPDX-License-Identifier: MIT */
/*
 * Cuts a call into passes, whatever its type and reduction.
 *
 * A pass combines a group of up to GROUP inputs in registers. With more inputs
 * the arrays are taken a tile at a time, and the groups' accumulators wait on a
 * stack: one full subtree for each bit set in the count of groups done. Either
 * way each input is read once, and a vector of the output is written only after
 * that vector of every input was read.
 */
#ifndef ZCOLL_REDUCE_WALK_H
#define ZCOLL_REDUCE_WALK_H

#include "reduce/reduce.h"
#include "reduce/vector.h"

#define GROUP 8U
#define LINE_BYTES 64
/* Fits a level 1 cache, and holds a line of any type for any number of groups. */
#define STACK_BYTES 16384
/* From this size, aligning the output is worth the extra pass. */
#define ALIGN_BYTES 4096
/* Hardware prefetch stops at each page boundary; this runs across them. */
#define PREFETCH_BYTES 1024
/* One or two inputs need it this far ahead to keep a link between chiplets busy. */
#define FAR_PREFETCH_BYTES 4096

/**
 * struct pass - one group's work on whole vectors
 * @data: the group's @nr inputs
 * @scales: their factors
 * @out: where finished results go; NULL: push the accumulators instead
 * @from: offset of the first vector in @data and @out
 * @to: offset after the last
 * @end: size of the inputs, which prefetch stays within
 * @stack: tiles of accumulators, @stride vectors each
 * @depth: tiles on the stack
 * @merges: how many of them to pop and combine with the group's result
 * @nr: 1 to GROUP
 * @total: inputs in all groups
 * @cached: as in &struct zcoll_inputs
 * @continues: the start of the inputs has been prefetched
 * @stream: use non-temporal stores; @out + @from is then aligned
 */
struct pass {
	const void *const *data;
	const union zcoll_scale *scales;
	char *out;
	size_t from, to, end;
	vec *stack;
	size_t stride;
	unsigned int depth, merges;
	unsigned int nr, total;
	unsigned char cached;
	bool continues;
	bool stream;
};

typedef void (*pass_fn)(const struct pass *p);

INLINE size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

INLINE size_t prefetch_offset(size_t at, size_t end)
{
	return least(at + PREFETCH_BYTES, end - 1);
}

INLINE size_t far_prefetch_offset(size_t at, size_t end)
{
	return least(at + FAR_PREFETCH_BYTES, end - 1);
}

/* Asks for what a loop from @at to @end with a far prefetch would not. */
INLINE void begin_far_prefetch(const char *data, size_t at, size_t end)
{
	for (end = least(at + FAR_PREFETCH_BYTES, end); at < end;
	     at += LINE_BYTES)
		__builtin_prefetch(data + at);
}

INLINE size_t bytes_to_line(const void *p)
{
	return -(uintptr_t)p % LINE_BYTES;
}

/*
 * Runs a pass of less than a vector on copies, which can be read whole. @p is
 * changed and put back: copying fields that were just stored would stall.
 */
INLINE void pass_part(pass_fn pass, struct pass *p)
{
	const void *const *data = p->data;
	size_t from = p->from, to = p->to, end = p->end;
	bool stream = p->stream;
	char *out = p->out;
	vec copies[GROUP], result = { 0 };
	const void *copied[GROUP];

	for (unsigned int i = 0; i < p->nr; i++) {
		copies[i] = load_part((const char *)data[i] + from, to - from);
		copied[i] = &copies[i];
	}
	p->data = copied;
	p->out = out ? (char *)&result : NULL;
	p->from = 0;
	p->to = p->end = VEC_BYTES;
	p->stream = false;
	pass(p);
	if (out)
		store_part(out + from, to - from, result);

	p->data = data;
	p->out = out;
	p->from = from;
	p->to = to;
	p->end = end;
	p->stream = stream;
}

/* Runs every group over one tile: whole vectors, or less than one. */
INLINE void walk_tile(pass_fn pass, struct pass *p, void *out,
		      const struct zcoll_inputs *in)
{
	p->depth = 0;
	for (unsigned int first = 0; first < in->nr; first += p->nr) {
		bool last = in->nr - first <= GROUP;

		p->data = in->data + first;
		p->scales = in->scales ? in->scales + first : NULL;
		p->nr = last ? in->nr - first : GROUP;
		p->out = last ? out : NULL;
		p->merges =
			last ? p->depth :
			       (unsigned int)__builtin_ctz(~(first / GROUP));
		if (p->to - p->from < VEC_BYTES)
			pass_part(pass, p);
		else
			pass(p);
		p->depth = p->depth - p->merges + 1;
	}
}

/* @parts: vectors of accumulators for each vector of input. */
NOINLINE void walk(void *out, const struct zcoll_inputs *in, size_t bytes,
		   pass_fn pass, unsigned int parts)
{
	vec stack[STACK_BYTES / VEC_BYTES];
	size_t tile = bytes, head = 0;
	struct pass p;

	p.stack = stack;
	p.stride = 0;
	p.end = bytes + in->more;
	p.total = in->nr;
	p.stream = in->stream;
	p.cached = in->cached;
	p.continues = in->continues;
	if (in->nr > GROUP) {
		unsigned int levels = 32 - __builtin_clz((in->nr - 1) / GROUP);

		tile = STACK_BYTES / (levels * parts) / LINE_BYTES;
		tile *= LINE_BYTES;
		p.stride = tile / VEC_BYTES * parts;
	}
	if (in->stream || bytes >= ALIGN_BYTES)
		head = least(bytes_to_line(out) % VEC_BYTES, bytes);

	for (p.from = 0; p.from < bytes; p.from = p.to) {
		size_t n = p.from < head ? head : least(tile, bytes - p.from);

		p.to = p.from + (n < VEC_BYTES ? n : n - n % VEC_BYTES);
		walk_tile(pass, &p, out, in);
	}
	if (in->stream)
		stream_fence();
}

#endif /* ZCOLL_REDUCE_WALK_H */
