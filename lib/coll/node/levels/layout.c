// SPDX-License-Identifier: MIT
/* Which calls go by levels, and their windows and memory; see layout.h. */
#include <stdlib.h>

#include "coll/node/levels/layout.h"
#include "coll/node/levels/levels.h"
#include "coll/node/small.h"

/*
 * Levels take a few more rounds than a flat call, in which the traffic between
 * groups grows with both the size and the ranks. They are used from this size, or
 * from this product of the two.
 */
#define MIN_BYTES (64 * KIB)
#define MIN_RANK_BYTES MIB

/* Where nothing is staged, windows hold this many times &zcoll_tuning.slice. */
#define DIRECT_SLICES 8
/* A broadcast has this many windows, so that its readers start early. */
#define OVERLAP 8
/* What is fetched on the way down is read in the next phase. */
#define FETCHED_COPIES 2

static size_t pieces_of(const struct zcoll_node *node,
			const struct zcoll_call *call)
{
	return call->shape & (ZCOLL_IN_BLOCKS | ZCOLL_OUT_BLOCKS) ? node->size :
								    1;
}

/* Whether every order of the operands gives the same bits. */
static bool is_exact(const struct zcoll_signature *signature)
{
	return signature->type < ZCOLL_F64 ||
	       signature->reduction == ZCOLL_MIN ||
	       signature->reduction == ZCOLL_MAX;
}

static const struct zcoll_partials *partials_of(const struct zcoll_node *node,
						const struct zcoll_call *call)
{
	if (!(call->shape & ZCOLL_REDUCES))
		return NULL;
	if (!call->combine &&
	    (is_exact(&call->signature) || node->settings.by_placement))
		return &node->levels->in_any_order;
	return &node->levels->in_rank_order;
}

static size_t stride_of(const struct zcoll_layout *layout, int group,
			unsigned int shift)
{
	return zcoll_slice_bytes(&layout->groups->list[group],
				 layout->piece * layout->pieces)
	       << shift;
}

static size_t partials_end(const struct zcoll_layout *layout, int group)
{
	size_t slots = layout->partials ? layout->partials->slots[group] : 0;

	return layout->bases[group] +
	       slots * stride_of(layout, group, layout->partial_shift);
}

static size_t end_of(const struct zcoll_layout *layout, int group)
{
	size_t copies = group ? FETCHED_COPIES : 0;

	return partials_end(layout, group) +
	       copies * stride_of(layout, group, layout->result_shift);
}

/* Lays out windows with this @piece. Returns whether they fit on every rank. */
static bool fits(struct zcoll_layout *layout, const struct zcoll_call *call,
		 size_t piece, bool staged)
{
	const struct zcoll_groups *groups = layout->groups;
	size_t given = call->shape & ZCOLL_IN_BLOCKS ? layout->pieces : 1;

	layout->piece = piece;
	layout->input_bytes = staged ? round_up(given * piece, CACHE_LINE) : 0;
	for (int group = 0; group < groups->nr; group++) {
		layout->bases[group] =
			group ? end_of(layout, groups->list[group].parent) :
				ZCOLL_ANSWER_BYTES +
					layout->input_copies *
						layout->input_bytes;
		if (end_of(layout, group) > layout->room)
			return false;
	}
	return true;
}

static void describe(struct zcoll_layout *layout, const struct zcoll_node *node,
		     const struct zcoll_call *call)
{
	const struct zcoll_arithmetic arithmetic =
		zcoll_call_arithmetic(call, node->kernels, node->size);
	const struct zcoll_partials *partials = partials_of(node, call);

	*layout = (struct zcoll_layout){
		.groups = node->groups,
		.bases = node->levels->bases,
		.partials = partials,
		.room = node->staging.bytes,
		.block = call->block,
		.pieces = pieces_of(node, call),
		.input_copies = partials ? partials->input_copies :
					   FETCHED_COPIES,
		.result_shift = zcoll_out_widening(call),
	};
	if (partials)
		layout->partial_shift = zcoll_term_shift(&arithmetic, true) -
					zcoll_term_shift(&arithmetic, false);
}

/* The window that we would choose if memory allowed. */
static size_t best_window(const struct zcoll_node *node,
			  const struct zcoll_call *call, bool staged)
{
	size_t window = max_size(node->tuning.slice, node->lane * node->size);

	/* Where a round costs a context switch, fewer rounds are worth more. */
	if (node->oversubscribed)
		return DIRECT_SLICES * window;
	if (call->shape & ZCOLL_ROOT_GIVES)
		return min_size(window,
				max_size(call->block / OVERLAP, MIN_BYTES));
	return staged && !(call->shape & ZCOLL_OUT_BLOCKS) ?
		       window :
		       DIRECT_SLICES * window;
}

void zcoll_layout_init(struct zcoll_layout *layout,
		       const struct zcoll_node *node,
		       const struct zcoll_call *call, bool staged)
{
	size_t lines;

	describe(layout, node, call);
	lines = best_window(node, call, staged) / layout->pieces / CACHE_LINE;
	lines = max_size(lines, 1);
	/* zcoll_levels_suit() has checked that one line fits. */
	while (!fits(layout, call, min_size(lines * CACHE_LINE, call->block),
		     staged))
		lines = lines * 3 / 4;
}

struct zcoll_sliced zcoll_layout_partial(const struct zcoll_layout *layout,
					 int index)
{
	const struct zcoll_partial *partial = &layout->partials->list[index];
	size_t stride =
		stride_of(layout, partial->group, layout->partial_shift);

	return (struct zcoll_sliced){
		.group = &layout->groups->list[partial->group],
		.offset =
			layout->bases[partial->group] + partial->slot * stride,
		.stride = stride,
		.copies = partial->copies,
		.shift = index + 1 < layout->partials->nr ?
				 layout->partial_shift :
				 layout->result_shift,
	};
}

struct zcoll_sliced zcoll_layout_fetched(const struct zcoll_layout *layout,
					 int group)
{
	return (struct zcoll_sliced){
		.group = &layout->groups->list[group],
		.offset = partials_end(layout, group),
		.stride = stride_of(layout, group, layout->result_shift),
		.copies = FETCHED_COPIES,
		.shift = layout->result_shift,
	};
}

static bool has_levels(const struct zcoll_node *node,
		       const struct zcoll_call *call)
{
	switch (call->shape & ~ZCOLL_COALESCED) {
	case ZCOLL_REDUCES:
	case ZCOLL_REDUCES | ZCOLL_ROOT_TAKES:
	case ZCOLL_REDUCES | ZCOLL_IN_BLOCKS:
		return true;
	case ZCOLL_ROOT_GIVES:
	case ZCOLL_OUT_BLOCKS:
		return !node->levels->copies_by_dma;
	default:
		return false;
	}
}

bool zcoll_levels_suit(const struct zcoll_node *node,
		       const struct zcoll_call *call)
{
	size_t bytes = call->block * pieces_of(node, call);
	struct zcoll_layout layout;

	if (bytes < MIN_BYTES &&
	    (zcoll_input_bytes(node, call) <= ZCOLL_SMALL_BYTES ||
	     bytes * node->size < MIN_RANK_BYTES))
		return false;
	if (!has_levels(node, call))
		return false;
	describe(&layout, node, call);
	return fits(&layout, call, min_size(CACHE_LINE, call->block), true);
}

static struct zcoll_levels *create(const struct zcoll_node *node)
{
	size_t size = node->size,
	       each = round_up(zcoll_partials_bytes(node->size),
			       sizeof(size_t));
	struct zcoll_levels *levels =
		calloc(1, sizeof(*levels) + 2 * each +
				  size * (sizeof(*levels->bases) +
					  sizeof(*levels->terms) +
					  sizeof(*levels->holders)));
	char *memory;

	if (!levels)
		return NULL;
	levels->terms = (struct zcoll_term *)&levels->bases[size];
	memory = (char *)&levels->terms[size];
	levels->holders = (uint16_t *)(memory + 2 * each);
	zcoll_partials_in_rank_order(&levels->in_rank_order, node->groups,
				     memory);
	zcoll_partials_in_any_order(&levels->in_any_order, node->groups,
				    memory + each);
	for (int rank = 0; rank < node->size; rank++)
		if (node->blocks[rank]->profile.listed & BIT(ZCOLL_PATH_DMA))
			levels->copies_by_dma = true;
	return levels;
}

int zcoll_levels_init(struct zcoll_node *node)
{
	struct zcoll_cpu_place places[ZCOLL_MAX_LOCAL_RANKS];

	for (int rank = 0; rank < node->size; rank++)
		places[rank] = node->members[rank].place;
	node->groups = zcoll_groups_create(places, node->size, node->rank);
	if (node->groups && node->groups->nr == 1) {
		free(node->groups);
		node->groups = NULL;
		return 0;
	}
	node->levels = node->groups ? create(node) : NULL;
	return node->levels ? 0 : zcoll_no_memory();
}
