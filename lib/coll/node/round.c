// SPDX-License-Identifier: MIT
/* The slow parts of a round: waiting, waking, and reporting a disagreement. */
#include <inttypes.h>
#include <stdio.h>

#include "coll/node/early/early.h"
#include "coll/node/round.h"
#include "plan/plan.h"

enum field {
	OPERATION,
	TYPE,
	COUNT,
	REDUCTION,
	ROOT,
	ITEMS,
	ALGORITHM,
	NR_FIELDS
};

int zcoll_round_wait(struct zcoll_node *node)
{
	int err = zcoll_node_wait(node, zcoll_round_posted);

	/* A rank that comes late must not succeed where we have failed. */
	if (err)
		store_release(&node->mine->slots[node->step & 1].step,
			      node->step ^ ZCOLL_WITHDRAWN);
	return err;
}

void zcoll_round_wake_rank(const struct zcoll_node *node, int rank)
{
	uint32_t next = node->step + 1;

	if (load_relaxed(&node->blocks[rank]->slots[next & 1].step) != next)
		zcoll_node_wake(node, rank);
}

static void format(const struct zcoll_signature *signature, enum field field,
		   char *text, size_t size)
{
	bool coalesced = zcoll_operations[signature->opcode].shape &
			 ZCOLL_COALESCED;

	if (field == OPERATION)
		snprintf(text, size, "%s",
			 zcoll_operations[signature->opcode].name);
	else if (field == TYPE)
		snprintf(text, size, "%s", zcoll_type_name(signature->type));
	else if (field == COUNT)
		snprintf(text, size, "%" PRIu64, signature->count);
	else if (field == REDUCTION)
		snprintf(text, size, "%s",
			 zcoll_reduction_name(signature->reduction));
	else if (field == ROOT)
		snprintf(text, size, "%d", coalesced ? 0 : signature->root);
	else if (field == ITEMS)
		snprintf(text, size, "digest %08" PRIx32, signature->digest);
	else if (signature->algorithm)
		zcoll_algorithm_name(signature->algorithm, text);
	else
		snprintf(text, size, "none");
}

bool zcoll_format_difference(const struct zcoll_signature *first,
			     const char *first_holder,
			     const struct zcoll_signature *other,
			     const char *other_holder, char *text, size_t size)
{
	static const char *const names[NR_FIELDS] = {
		"operation",	     "type",	  "count", "reduction", "root",
		"the items' counts", "algorithm",
	};
	char one[ZCOLL_ALGORITHM_NAME_SIZE], two[sizeof(one)];

	for (int field = 0; field < NR_FIELDS; field++) {
		format(first, field, one, sizeof(one));
		format(other, field, two, sizeof(two));
		if (strcmp(one, two) != 0) {
			snprintf(text, size,
				 "ranks disagree on %s: %s has %s, %s has %s",
				 names[field], first_holder, one, other_holder,
				 two);
			return true;
		}
	}
	snprintf(text, size, "ranks disagree");
	return false;
}

/* Compares with rank 0, so that every rank reports the same difference. */
int zcoll_round_disagree(struct zcoll_node *node)
{
	char text[ZCOLL_MESSAGE_SIZE] = "", holder[32];

	for_each_peer(rank, node) {
		if (zcoll_history_differs(node,
					  zcoll_slot_of(node, rank)->history))
			return zcoll_early_disagree_before(node, rank);
	}
	for (int rank = 1; rank < node->size; rank++) {
		snprintf(holder, sizeof(holder), "rank %d", rank);
		if (zcoll_format_difference(
			    &zcoll_slot_of(node, 0)->signature, "rank 0",
			    &zcoll_slot_of(node, rank)->signature, holder, text,
			    sizeof(text)))
			break;
	}
	return zcoll_node_fail_call(node, -EPROTO, "%s", text);
}
