// SPDX-License-Identifier: MIT
/*
 * Reducing one node of the tree at a time. The partial type's one-pass kernel
 * does the combining. Conversions and the division go before and after it, a
 * tile at a time, in the level 1 cache.
 */
#include "reduce/partial.h"
#include "reduce/fpmode.h"

#define TILE_BYTES 4096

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

/* @in has the terms' factors. */
static void join_tiles(const struct zcoll_arithmetic *a, char *out, bool final,
		       const struct zcoll_term *terms, struct zcoll_inputs in,
		       size_t count, zcoll_reduce_fn kernel)
{
	char tiles[2][TILE_BYTES] __attribute__((aligned(64)));
	enum zcoll_type wide = zcoll_partial_type(a->type);
	unsigned int raw = zcoll_type_shift(a->type);
	unsigned int shift = zcoll_type_shift(wide);
	size_t most = TILE_BYTES >> shift;
	bool narrows = final && wide != a->type;
	const void *data[2];

	in.data = data;
	for (size_t at = 0; at < count; at += most) {
		size_t n = count - at < most ? count - at : most;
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

void zcoll_join(const struct zcoll_arithmetic *arithmetic, void *out,
		bool final, const struct zcoll_term *terms, unsigned int nr,
		size_t count)
{
	const struct zcoll_term *last = &terms[nr - 1];
	enum zcoll_type type = arithmetic->type;
	enum zcoll_type wide = zcoll_partial_type(type);
	enum zcoll_reduction op = arithmetic->reduction;
	const void *data[] = { terms->data, last->data };
	const union zcoll_scale scales[] = { scale_of(type, terms),
					     scale_of(type, last) };
	const struct zcoll_inputs in = { data, scales, nr, false };
	bool divides = final && op == ZCOLL_AVG;
	zcoll_reduce_fn kernel;
	unsigned long mode;

	/* The whole tree at once. */
	if (final && nr == arithmetic->leaves && !terms->partial &&
	    !last->partial) {
		arithmetic->kernels->reduce[type][op](out, &in, count);
		return;
	}
	kernel = arithmetic->kernels
			 ->reduce[wide][op == ZCOLL_AVG ? ZCOLL_SUM : op];
	if (!divides &&
	    (wide == type || (!final && terms->partial && last->partial))) {
		kernel(out, &in, count);
		return;
	}
	mode = fp_mode_get();
	fp_mode_set(FP_MODE_DEFAULT);
	join_tiles(arithmetic, out, final, terms, in, count, kernel);
	fp_mode_set(mode);
}
