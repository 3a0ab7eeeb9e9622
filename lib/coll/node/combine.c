// SPDX-License-Identifier: MIT
/* Applies a user's binary function in the order of the reduction tree. */
#include "boot/launcher/launcher.h"
#include "coll/node/combine.h"
#include "core/parallel.h"

/* Stack memory for partial results, divided among the levels of the tree. */
#define PARTIAL_BYTES (16 * KIB)
#define MAX_LEVELS 10

_Static_assert(ZCOLL_MAX_LOCAL_RANKS <= BIT(MAX_LEVELS), "the tree's height");

/*
 * Follows the tree of reduce.h as a binary counter does: each input goes on a
 * stack, and subtrees of equal size merge; the last input merges all. Only the
 * root writes to @out, which may be an input.
 */
static void combine_chunk(const struct zcoll_call *call, char *out,
			  const struct zcoll_inputs *in, size_t offset,
			  size_t len, char *partials, size_t stride)
{
	enum zcoll_type type = call->signature.type;
	const void *stack[MAX_LEVELS + 1];
	size_t depth = 0;

	for (unsigned int seen = 1; seen <= in->nr; seen++) {
		const void *right = (const char *)in->data[seen - 1] + offset;
		bool last = seen == in->nr;

		for (unsigned int carry = seen; depth && (last || !(carry & 1));
		     carry >>= 1) {
			char *to = --depth || !last ?
					   partials + depth * stride :
					   out + offset;

			call->combine(to, stack[depth], right,
				      len >> zcoll_type_shift(type), type,
				      call->combine_arg);
			right = to;
		}
		stack[depth++] = right;
	}
}

static void combine_by_user(const struct zcoll_call *call, char *out,
			    const struct zcoll_inputs *in, size_t len)
{
	char partials[PARTIAL_BYTES] ALIGNED(CACHE_LINE);
	unsigned int levels = 1;
	size_t chunk = len;

	while (BIT(levels) < in->nr)
		levels++;
	if (levels > 1)
		chunk = round_down(PARTIAL_BYTES / levels, CACHE_LINE);
	for (size_t done = 0; done < len; done += chunk)
		combine_chunk(call, out, in, done, min_size(chunk, len - done),
			      partials, chunk);
}

void zcoll_combine(const struct zcoll_call *call, void *out,
		   const struct zcoll_inputs *in, size_t count)
{
	size_t len = count << zcoll_type_shift(call->signature.type);

	if (likely(call->reduce))
		call->reduce(out, in, count);
	else if (in->nr > 1)
		combine_by_user(call, out, in, len);
	else if (out != in->data[0])
		memcpy(out, in->data[0], len);
}

static void combine_partial(const struct zcoll_node *node, void *out,
			    const struct zcoll_inputs *in, size_t count)
{
	const struct zcoll_arithmetic arithmetic =
		zcoll_call_arithmetic(node->call, node->kernels, in->nr);
	struct zcoll_term terms[ZCOLL_MAX_LOCAL_RANKS];

	for (unsigned int i = 0; i < in->nr; i++)
		terms[i] = (struct zcoll_term){ .data = in->data[i],
						.scale = in->scales[i] };
	zcoll_parallel_join(node, &arithmetic, out, false, terms, in->nr,
			    count);
}

void zcoll_combine_large(const struct zcoll_node *node, void *out,
			 const struct zcoll_inputs *in, size_t count)
{
	const struct zcoll_call *call = node->call;
	enum zcoll_type type = call->signature.type;
	size_t len = count << zcoll_type_shift(type);

	/* With nothing to round or divide, a result is also a partial one. */
	if (call->partial &&
	    (zcoll_widening(call) || call->signature.reduction == ZCOLL_AVG))
		combine_partial(node, out, in, count);
	else if (call->reduce && zcoll_worth_splitting(node, len))
		zcoll_parallel_reduce(node, call->reduce, type, out, in, len);
	else
		zcoll_combine(call, out, in, count);
}
