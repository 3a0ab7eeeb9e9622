/* SPDX-License-Identifier: MIT */
/*
 * Where the data of a call by levels lies.
 *
 * The call is cut into windows. If it has a block for each rank, a window is the
 * same piece of every block, in rank order. Each window passes through phases, one
 * in each round, while later windows follow it: phase p of window w is in round
 * w + p. So whatever is made in one phase and read k phases later needs k + 1
 * copies, which windows use in turn.
 *
 * A rank's staging memory holds the copies of its input, if it stages that, and then
 * its slices for each of its groups, from the outermost inwards. This ignores the
 * two stages of other calls. So nothing is written before the call's first round has
 * ended, and the call has a closing round.
 */
#ifndef ZCOLL_COLL_NODE_LEVELS_LAYOUT_H
#define ZCOLL_COLL_NODE_LEVELS_LAYOUT_H

#include "coll/node/levels/partials.h"
#include "core/node.h"

/**
 * struct zcoll_levels - what a node with groups keeps for its calls, in one
 * allocation
 * @in_rank_order: the partial results of a reduction whose order matters
 * @in_any_order: those of any other
 * @copies_by_dma: a rank has listed path dma, which only flat calls use
 * @terms: scratch, for the operands of one partial result
 * @holders: scratch, for the rank that each of those is read from
 * @bases: scratch, for each group the offset of its slices in staging memory
 */
struct zcoll_levels {
	struct zcoll_partials in_rank_order;
	struct zcoll_partials in_any_order;
	bool copies_by_dma;
	struct zcoll_term *terms;
	uint16_t *holders;
	size_t bases[];
};

/**
 * struct zcoll_layout - the layout of one call
 * @groups: the node's
 * @bases: as in &struct zcoll_levels
 * @partials: NULL if the call only copies
 * @room: the length of staging memory
 * @block: as in &struct zcoll_call
 * @pieces: the number of blocks that a window has a piece of
 * @piece: the length of a piece, in all windows but the last
 * @input_bytes: the length of one copy of a rank's staged input
 * @input_copies: the number of those copies
 * @partial_shift: log2 of how much wider a partial result is than an input
 * @result_shift: the same for the call's result
 *
 * Other lengths and offsets in a window are in bytes of input.
 */
struct zcoll_layout {
	const struct zcoll_groups *groups;
	size_t *bases;
	const struct zcoll_partials *partials;
	size_t room;
	size_t block;
	size_t pieces;
	size_t piece;
	size_t input_bytes;
	unsigned int input_copies;
	unsigned int partial_shift;
	unsigned int result_shift;
};

/**
 * struct zcoll_sliced - something that a group has made of each window
 * @group: whose members hold the slices
 * @offset: of the first copy in their staging memory
 * @stride: from one copy to the next
 * @copies: their number
 * @shift: log2 of how much wider it is than an input
 */
struct zcoll_sliced {
	const struct zcoll_group *group;
	size_t offset;
	size_t stride;
	unsigned int copies;
	unsigned int shift;
};

/* Lays out @call, given whether any rank's input is @staged. */
void zcoll_layout_init(struct zcoll_layout *layout,
		       const struct zcoll_node *node,
		       const struct zcoll_call *call, bool staged);

/* Partial result @index; the last is the result. */
struct zcoll_sliced zcoll_layout_partial(const struct zcoll_layout *layout,
					 int index);

/* What @group, which is not the whole node, has fetched on the way down. */
struct zcoll_sliced zcoll_layout_fetched(const struct zcoll_layout *layout,
					 int group);

/* A member's share of a window of @len bytes. Slices share no cache line. */
static inline size_t zcoll_slice_bytes(const struct zcoll_group *group,
				       size_t len)
{
	return round_up((len + group->size - 1) / group->size, CACHE_LINE);
}

#endif /* ZCOLL_COLL_NODE_LEVELS_LAYOUT_H */
