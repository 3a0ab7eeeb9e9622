/* SPDX-License-Identifier: MIT */
/*
 * Choosing how large calls run, by timing the program's own. Calls are of one kind if
 * they have the same operation, blocks within the same power of two, and inputs in the
 * same sort of memory. Each kind has a search of its own; see trial.h.
 *
 * The ranks' reports travel in the first round of a call, so this adds no round. But
 * the options must be the same on all ranks before that round, when none knows the
 * others' memory. So they are those for the sort of memory that the last such call had,
 * except that each rank exports its input as suits its own. A call for which that guess
 * was wrong is not timed.
 */
#ifndef ZCOLL_COLL_NODE_CHOICE_CHOICE_H
#define ZCOLL_COLL_NODE_CHOICE_CHOICE_H

#include "coll/node/choice/trial.h"
#include "core/node.h"

/**
 * struct zcoll_choice - the choice for one call
 * @options: those to use; of a set with none here, thresholds pick one
 * @outcome: for the caller to fill in, with what is the same on all ranks
 * @report: for the caller to put in its first slot, with its other stores there
 * @kinds: the searches for its operation and size, or NULL if there are none
 * @size: its block, in 1024ths of the least in its class
 * @began: when, if it is timed
 * @in_library: every input is in library memory; known after the first round
 * @sums: of the ranks' reports
 */
struct zcoll_choice {
	unsigned int options;
	struct zcoll_outcome outcome;
	struct zcoll_report report;
	struct zcoll_kinds *kinds;
	unsigned int size;
	uint64_t began;
	bool in_library;
	struct zcoll_comparison sums;
};

/* Precedes the first round. May fail the node. */
int zcoll_choice_begin(struct zcoll_choice *choice, struct zcoll_node *node,
		       const struct zcoll_call *call);

/*
 * Follows the first round, while its slots can be read. That has shown whether any
 * input is @staged, and any @direct. May fail the node.
 */
int zcoll_choice_agree(struct zcoll_choice *choice, struct zcoll_node *node,
		       bool staged, bool direct);

/* Follows a call that has succeeded. */
void zcoll_choice_end(const struct zcoll_choice *choice,
		      struct zcoll_node *node);

/* Prints what has been chosen, if ZCOLL_AUTOTUNE asks this rank to. */
void zcoll_choices_print(const struct zcoll_node *node);

/* Picks @first or @second, as @choice says or else @second_by_default. */
static inline bool zcoll_choice_pick(struct zcoll_choice *choice,
				     enum zcoll_option first,
				     enum zcoll_option second,
				     bool second_by_default, bool offered)
{
	unsigned int both = BIT(first) | BIT(second);
	bool picked = offered && (choice->options & both) ?
			      choice->options & BIT(second) :
			      second_by_default;

	choice->outcome.ran |= BIT(picked ? second : first);
	choice->outcome.offered |= offered ? both : 0;
	return picked;
}

/* How to write our stage: a copy function, or NULL for memcpy(). */
zcoll_copy_fn zcoll_choice_stage(const struct zcoll_choice *choice,
				 const struct zcoll_node *node);

/* Whether to write our output past the cache. */
bool zcoll_choice_stream(struct zcoll_choice *choice,
			 const struct zcoll_node *node,
			 const struct zcoll_call *call);

#endif /* ZCOLL_COLL_NODE_CHOICE_CHOICE_H */
