// SPDX-License-Identifier: MIT
/*
 * Reducing a part of the tree. The partial type's one-pass kernel combines a
 * batch of terms at a time. Conversions, the division and the results of batches
 * go through tiles that stay in the level 1 cache.
 */
#include <string.h>

#include "base/util.h"
#include "reduce/partial.h"
#include "reduce/fpmode.h"

#define TILE_BYTES 2048
#define BATCH 8

/* A partial result has been scaled: multiplying by one leaves its bits alone. */
static union zcoll_scale scale_of(enum zcoll_type type,
				  const struct zcoll_term *term)
{
	if (!term->partial)
		return term->scale;
	if (type == ZCOLL_F64)
		return (union zcoll_scale){ .f64 = 1 };
	if (type >= ZCOLL_F32)
		return (union zcoll_scale){ .f32 = 1 };
	return (union zcoll_scale){ .bits = 1 };
}

unsigned int zcoll_term_shift(const struct zcoll_arithmetic *arithmetic,
			      bool partial)
{
	bool wide = partial && !arithmetic->combine;

	return zcoll_type_shift(wide ? zcoll_partial_type(arithmetic->type) :
				       arithmetic->type);
}

/* @in has the terms' factors. */
static void join_tiles(const struct zcoll_arithmetic *a, char *out, bool final,
		       const struct zcoll_term *terms, struct zcoll_inputs in,
		       size_t count, zcoll_reduce_fn kernel)
{
	char tiles[BATCH][TILE_BYTES] ALIGNED(CACHE_LINE);
	enum zcoll_type wide = zcoll_partial_type(a->type);
	unsigned int raw = zcoll_type_shift(a->type);
	unsigned int shift = zcoll_type_shift(wide);
	size_t most = TILE_BYTES >> shift;
	bool narrows = final && wide != a->type;
	const void *data[BATCH];

	in.data = data;
	for (size_t at = 0; at < count; at += most) {
		size_t n = min_size(count - at, most);
		char *sum = narrows ? tiles[0] : out + (at << shift);

		for (unsigned int i = 0; i < in.nr; i++) {
			const char *from = terms[i].data;

			if (terms[i].partial || wide == a->type) {
				data[i] = from + (at << shift);
				continue;
			}
			a->stages->widen(a->type, tiles[i], from + (at << raw),
					 n);
			data[i] = tiles[i];
		}
		kernel(sum, &in, n);
		if (final && a->reduction == ZCOLL_AVG)
			a->stages->divide(wide, sum, sum, n, a->leaves);
		if (narrows)
			a->stages->narrow(a->type, out + (at << raw), sum, n);
	}
}

static void join_by_user(const struct zcoll_arithmetic *a, void *out,
			 const struct zcoll_term *terms, unsigned int nr,
			 size_t count)
{
	if (nr == 2)
		a->combine(out, terms[0].data, terms[1].data, count, a->type,
			   a->combine_arg);
	else if (out != terms->data)
		memcpy(out, terms->data, count << zcoll_type_shift(a->type));
}

/* Combines up to BATCH terms in the order of a one-pass kernel. */
static void join_batch(const struct zcoll_arithmetic *a, void *out, bool final,
		       const struct zcoll_term *terms, unsigned int nr,
		       size_t count)
{
	enum zcoll_type type = a->type, wide = zcoll_partial_type(type);
	enum zcoll_reduction op = a->reduction;
	const void *data[BATCH];
	union zcoll_scale scales[BATCH];
	const struct zcoll_inputs in = { .data = data,
					 .scales = scales,
					 .nr = nr };
	bool divides = final && op == ZCOLL_AVG;
	unsigned int nr_partial = 0;
	zcoll_reduce_fn kernel;
	unsigned long mode;

	if (a->combine) {
		join_by_user(a, out, terms, nr, count);
		return;
	}
	for (unsigned int i = 0; i < nr; i++) {
		data[i] = terms[i].data;
		scales[i] = scale_of(type, &terms[i]);
		nr_partial += terms[i].partial;
	}
	/* The whole tree at once. */
	if (final && nr == a->leaves && !nr_partial) {
		a->kernels->reduce[type][op](out, &in, count);
		return;
	}
	kernel = a->kernels->reduce[wide][op == ZCOLL_AVG ? ZCOLL_SUM : op];
	if (!divides && (wide == type || (!final && nr_partial == nr))) {
		kernel(out, &in, count);
		return;
	}
	mode = fp_mode_get();
	fp_mode_set(FP_MODE_DEFAULT);
	join_tiles(a, out, final, terms, in, count, kernel);
	fp_mode_set(mode);
}

/*
 * How many of @nr terms can go in one batch, after @leaves earlier leaves. They
 * must be of one height, and make a subtree.
 */
static unsigned int batch_of(const struct zcoll_arithmetic *a,
			     const struct zcoll_term *terms, unsigned int nr,
			     size_t leaves)
{
	unsigned int most = a->combine ? 2 : BATCH, same = 1;

	while ((leaves >> terms->height) % most)
		most /= 2;
	while (same < min_size(nr, most) && terms[same].height == terms->height)
		same++;
	if (same == nr)
		return nr;
	while (most > same)
		most /= 2;
	return most;
}

/*
 * Joins the elements from @at on, as a binary counter would: each batch goes on a
 * stack, subtrees of equal height merge, and the last batch merges all.
 */
static void join_tile(const struct zcoll_arithmetic *a, void *out, bool final,
		      const struct zcoll_term *terms, unsigned int nr,
		      size_t at, size_t count)
{
	char tiles[ZCOLL_MAX_HEIGHT + 1][TILE_BYTES] ALIGNED(CACHE_LINE);
	struct zcoll_term stack[ZCOLL_MAX_HEIGHT + BATCH];
	size_t depth = 0, leaves = 0;

	for (unsigned int done = 0, batch; done < nr; done += batch) {
		struct zcoll_term *top = &stack[depth++];
		unsigned int arity;

		batch = arity = batch_of(a, terms + done, nr - done, leaves);
		leaves += (size_t)batch << terms[done].height;
		for (unsigned int i = 0; i < batch; i++) {
			top[i] = terms[done + i];
			top[i].data =
				(const char *)top[i].data +
				(at << zcoll_term_shift(a, top[i].partial));
		}
		for (bool last = done + batch == nr;;
		     arity = 2, depth--, top--) {
			if (last && depth == 1) {
				join_batch(a, out, final, top, arity, count);
				return;
			}
			if (arity > 1) {
				join_batch(a, tiles[depth - 1], false, top,
					   arity, count);
				top->data = tiles[depth - 1];
				top->partial = true;
				top->height += __builtin_ctz(arity);
			}
			if (depth == 1 ||
			    (!last && top[-1].height != top->height))
				break;
		}
	}
}

void zcoll_join(const struct zcoll_arithmetic *arithmetic, void *out,
		bool final, const struct zcoll_term *terms, unsigned int nr,
		size_t count)
{
	size_t most = TILE_BYTES >> zcoll_term_shift(arithmetic, true);
	unsigned int shift = zcoll_term_shift(arithmetic, !final);

	if (nr <= 2 || batch_of(arithmetic, terms, nr, 0) == nr) {
		join_batch(arithmetic, out, final, terms, nr, count);
		return;
	}
	for (size_t at = 0; at < count; at += most)
		join_tile(arithmetic, (char *)out + (at << shift), final, terms,
			  nr, at, min_size(count - at, most));
}
