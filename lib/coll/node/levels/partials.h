/* SPDX-License-Identifier: MIT */
/*
 * Which group computes which part of a reduction.
 *
 * In rank order, a group reduces the largest whole subtrees of the reduction tree
 * that lie in it, and the groups above take those partial results as operands.
 * Twelve ranks in two groups of six have the partial results (0 1 2 3) and (4 5) in
 * one, (6 7) and (8 9 10 11) in the other, and the result in the node's group.
 *
 * In any order, each group has one partial result, of all its ranks.
 */
#ifndef ZCOLL_COLL_NODE_LEVELS_PARTIALS_H
#define ZCOLL_COLL_NODE_LEVELS_PARTIALS_H

#include "base/util.h"
#include "topo/groups.h"

/* The input of rank @index, or @partial result @index. @height is a term's. */
struct zcoll_operand {
	uint16_t index;
	uint8_t height;
	bool partial;
};

/**
 * struct zcoll_partial - a partial result, or the whole one
 * @group: whose members compute it
 * @first: the index of its first operand
 * @nr: how many operands it has
 * @phase: one more than the last phase of an operand; inputs have phase 0
 * @copies: how many phases a window of it must last, including its own
 * @slot: the sum of @copies over its group's earlier partial results
 */
struct zcoll_partial {
	uint16_t group;
	uint16_t first;
	uint16_t nr;
	uint8_t phase;
	uint8_t copies;
	uint16_t slot;
};

/**
 * struct zcoll_partials - a whole reduction
 * @nr: the length of @list
 * @nr_operands: the length of @operands
 * @input_copies: as &zcoll_partial.copies, for the input that lasts longest
 * @list: operands come before their users, so the result is last
 * @operands: those of all partial results
 * @slots: for each group, the sum of &zcoll_partial.copies over its own
 */
struct zcoll_partials {
	int nr;
	int nr_operands;
	unsigned int input_copies;
	struct zcoll_partial *list;
	struct zcoll_operand *operands;
	uint16_t *slots;
};

/* The memory that the next two need, for a node of @size ranks, at least two. */
static inline size_t zcoll_partials_bytes(int size)
{
	return size * (sizeof(struct zcoll_partial) +
		       2 * sizeof(struct zcoll_operand) + sizeof(uint16_t));
}

/* @memory is zeroed. */
void zcoll_partials_in_rank_order(struct zcoll_partials *partials,
				  const struct zcoll_groups *groups,
				  void *memory);
void zcoll_partials_in_any_order(struct zcoll_partials *partials,
				 const struct zcoll_groups *groups,
				 void *memory);

#endif /* ZCOLL_COLL_NODE_LEVELS_PARTIALS_H */
