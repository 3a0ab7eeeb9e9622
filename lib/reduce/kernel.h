/* SPDX-License-Identifier: MIT */
/*
 * The vector kernels, compiled once for each instruction set. Including this
 * defines what KERNEL_TABLE names, stream_copy() and fetch_copy().
 *
 * A set may leave calls of under DELEGATE_BYTES to the table DELEGATE.
 */
#ifndef ZCOLL_REDUCE_KERNEL_H
#define ZCOLL_REDUCE_KERNEL_H

#include "reduce/fpmode.h"
#include "reduce/stages.h"
#include "reduce/walk.h"

/* Below this, a walk and non-temporal stores cost more than they save. */
#define SHORT_BYTES 2048

/* One vector of each input of a group. */
struct column {
	const struct pass *pass;
	size_t at, ahead;
};

INLINE struct acc tree1(enum zcoll_type type, enum zcoll_reduction op,
			struct column c, unsigned int i)
{
	const char *data = c.pass->data[i];

	__builtin_prefetch(data + c.ahead);
	return leaf(type, op, load(data + c.at), c.pass->scales, i);
}

/*
 * The subtree of inputs @i to @i + 2 * half - 1, or those of them that exist.
 * Each branch goes the same way for a whole pass.
 */
#define DEFINE_TREE(name, subtree, half)                                      \
	INLINE struct acc name(enum zcoll_type type, enum zcoll_reduction op, \
			       struct column c, unsigned int i)               \
	{                                                                     \
		struct acc a = subtree(type, op, c, i);                       \
                                                                              \
		if (i + (half) < c.pass->nr)                                  \
			a = combine(type, op, a,                              \
				    subtree(type, op, c, i + (half)));        \
		return a;                                                     \
	}
DEFINE_TREE(tree2, tree1, 1)
DEFINE_TREE(tree4, tree2, 2)
DEFINE_TREE(tree8, tree4, 4)

INLINE void put(char *p, vec v, bool stream)
{
	if (stream)
		store_stream(p, v);
	else
		store(p, v);
}

/* The whole tree for two inputs. */
INLINE vec pair(enum zcoll_type type, enum zcoll_reduction op, vec a, vec b,
		const union zcoll_scale *scales)
{
	return finish(type, op,
		      combine(type, op, leaf(type, op, a, scales, 0),
			      leaf(type, op, b, scales, 1)),
		      2);
}

/* @p is a copy, so that no store can alias it and it stays in registers. */
INLINE void pass_pair(enum zcoll_type type, enum zcoll_reduction op,
		      struct pass p)
{
	const char *a = p.data[0], *b = p.data[1];
	const char *first = p.cached & 1 ? b : a,
		   *second = p.cached & 2 ? a : b;

	if (!p.continues)
		begin_far_prefetch(first, p.from, p.to);
	if (second != first)
		begin_far_prefetch(second, p.from, p.to);
	for (size_t at = p.from; at < p.to; at += VEC_BYTES) {
		size_t ahead = far_prefetch_offset(at, p.end);

		__builtin_prefetch(first + ahead);
		__builtin_prefetch(second + ahead);
		put(p.out + at,
		    pair(type, op, load(a + at), load(b + at), p.scales),
		    p.stream);
	}
}

INLINE void pass_group(enum zcoll_type type, enum zcoll_reduction op,
		       struct pass p)
{
	size_t top = p.depth * p.stride;

	for (size_t at = p.from; at < p.to; at += VEC_BYTES) {
		struct column c = { &p, at, prefetch_offset(at, p.end) };
		struct acc a = tree8(type, op, c, 0);
		size_t slot = top;

		for (unsigned int m = 0; m < p.merges; m++) {
			struct acc left = { 0 };

			slot -= p.stride;
			for_each_part(i, type)
				left.part[i] = p.stack[slot + i];
			a = combine(type, op, left, a);
		}
		if (p.out) {
			put(p.out + at, finish(type, op, a, p.total), p.stream);
		} else {
			for_each_part(i, type)
				p.stack[slot + i] = a.part[i];
		}
		top += nr_parts(type);
	}
}

#ifndef DELEGATE
/* One group's short arrays, without a walk. */
NOINLINE void walk_short(void *out, const struct zcoll_inputs *in, size_t bytes,
			 pass_fn pass)
{
	size_t whole = bytes - bytes % VEC_BYTES;
	struct pass p;

	p.data = in->data;
	p.scales = in->scales;
	p.out = out;
	p.from = 0;
	p.to = whole;
	p.end = bytes;
	p.stack = NULL;
	p.stride = p.depth = p.merges = 0;
	p.nr = p.total = in->nr;
	p.stream = false;
	p.cached = in->cached;
	p.continues = in->continues;
	if (whole)
		pass(&p);
	p.from = whole;
	p.to = bytes;
	if (whole < bytes)
		pass_part(pass, &p);
}

INLINE void short_pair(enum zcoll_type type, enum zcoll_reduction op, char *out,
		       const struct zcoll_inputs *in, size_t bytes)
{
	const char *a = in->data[0], *b = in->data[1];

	for (; bytes >= VEC_BYTES; bytes -= VEC_BYTES) {
		store(out, pair(type, op, load(a), load(b), in->scales));
		out += VEC_BYTES;
		a += VEC_BYTES;
		b += VEC_BYTES;
	}
	if (bytes)
		store_part(out, bytes,
			   pair(type, op, load_part(a, bytes),
				load_part(b, bytes), in->scales));
}

/*
 * Whether programs often reduce only a few such elements, which earns more
 * code.
 */
INLINE bool is_common(enum zcoll_type type, enum zcoll_reduction op)
{
	if (IS_FLOAT(type))
		return type < ZCOLL_F8_E4M3 &&
		       (op == ZCOLL_SUM || op == ZCOLL_AVG);
	return type >= ZCOLL_I32 && op == ZCOLL_SUM;
}

/* 1 to VEC_BYTES bytes of one group, with the whole tree in registers. */
INLINE void tiny_group(enum zcoll_type type, enum zcoll_reduction op, char *out,
		       const struct zcoll_inputs *in, size_t bytes)
{
	unsigned int nr = in->nr;
	struct acc a[GROUP] = { 0 };

#pragma GCC unroll 8
	for (unsigned int i = 0; i < GROUP; i++) {
		if (i < nr)
			a[i] = leaf(type, op, load_part(in->data[i], bytes),
				    in->scales, i);
	}
	/* Subtrees of one input join their left neighbour, then of two, of four. */
#pragma GCC unroll 7
	for (unsigned int step = 0; step < GROUP - 1; step++) {
		static const unsigned char order[] = { 1, 3, 5, 7, 2, 6, 4 };
		unsigned int right = order[step], left = right & (right - 1);

		if (right < nr)
			a[left] = combine(type, op, a[left], a[right]);
	}
	store_part(out, bytes, finish(type, op, a[0], nr));
}
#endif

INLINE void reduce(enum zcoll_type type, enum zcoll_reduction op, void *out,
		   const struct zcoll_inputs *in, size_t count, pass_fn pass,
		   zcoll_reduce_fn self)
{
	size_t bytes = count << zcoll_type_shift(type);

#ifdef DELEGATE
	if (bytes < DELEGATE_BYTES) {
		DELEGATE.reduce[type][op](out, in, count);
		return;
	}
#endif
	/* An integer average may divide in floating point. */
	if ((IS_FLOAT(type) || op == ZCOLL_AVG) && !fp_mode_is_default())
		zcoll_reduce_in_default_mode(out, in, count, self);
#ifndef DELEGATE
	else if (bytes < SHORT_BYTES && in->nr == 2)
		short_pair(type, op, out, in, bytes);
	else if (is_common(type, op) && bytes && bytes <= VEC_BYTES &&
		 in->nr <= GROUP)
		tiny_group(type, op, out, in, bytes);
	else if (bytes < SHORT_BYTES && in->nr <= GROUP)
		walk_short(out, in, bytes, pass);
#endif
	else
		walk(out, in, bytes, pass, nr_parts(type));
}

#define DEFINE_KERNEL(type, op)                                         \
	NOINLINE void pass_##type##_##op(const struct pass *p)          \
	{                                                               \
		if (p->total == 2)                                      \
			pass_pair(ZCOLL_##type, ZCOLL_##op, *p);        \
		else                                                    \
			pass_group(ZCOLL_##type, ZCOLL_##op, *p);       \
	}                                                               \
	NOINLINE void reduce_##type##_##op(                             \
		void *out, const struct zcoll_inputs *in, size_t count) \
	{                                                               \
		reduce(ZCOLL_##type, ZCOLL_##op, out, in, count,        \
		       pass_##type##_##op, reduce_##type##_##op);       \
	}
FOR_EACH_KERNEL(DEFINE_KERNEL)

INLINE void copy_lines(void *out, const void *in, size_t bytes, bool stream)
{
	size_t at = least(bytes_to_line(out), bytes);
	const char *from = in;
	char *to = out;

	begin_far_prefetch(from, 0, bytes);
	if (at)
		memcpy(to, from, at);
	for (; bytes - at >= LINE_BYTES; at += LINE_BYTES) {
		__builtin_prefetch(from + far_prefetch_offset(at, bytes));
#pragma GCC unroll 4
		for (size_t i = 0; i < LINE_BYTES; i += VEC_BYTES)
			put(to + at + i, load(from + at + i), stream);
	}
	if (at < bytes)
		memcpy(to + at, from + at, bytes - at);
}

NOINLINE void stream_copy(void *out, const void *in, size_t bytes)
{
	copy_lines(out, in, bytes, true);
	stream_fence();
}

NOINLINE void fetch_copy(void *out, const void *in, size_t bytes)
{
	copy_lines(out, in, bytes, false);
}

#endif /* ZCOLL_REDUCE_KERNEL_H */
