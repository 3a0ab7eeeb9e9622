// SPDX-License-Identifier: MIT
/* A leader's part of a small reduction; see fold.h. */
#include "coll/node/tree/fold.h"
#include "coll/node/round.h"

struct zcoll_fold zcoll_fold_init(struct zcoll_node *node, size_t offset,
				  size_t bytes, bool final)
{
	struct zcoll_fold fold = {
		.node = node,
		.arithmetic = zcoll_call_arithmetic(node->call, node->kernels,
						    node->size),
		.offset = offset,
		.count = bytes >> zcoll_type_shift(node->call->signature.type),
		.final = final,
	};

	fold.partial_bytes = fold.count
			     << zcoll_term_shift(&fold.arithmetic, true);
	return fold;
}

static bool fits_in_slot(const struct zcoll_fold *fold, int leader)
{
	int end = fold->node->tree->ends[leader];
	size_t bytes = 0;

	for (int at = leader, next; at < end; at = next) {
		next = zcoll_tree_piece(at, end, fold->node->size);
		bytes += next - at > 1 ? fold->partial_bytes : 0;
	}
	return bytes <= ZCOLL_INLINE_BYTES;
}

int zcoll_fold_find(const struct zcoll_fold *fold, int leader,
		    const char **data)
{
	struct zcoll_node *node = fold->node;
	int err;

	if (fits_in_slot(fold, leader)) {
		*data = node->blocks[leader]->tree_slots[node->step & 1].tiny;
		return 0;
	}
	err = zcoll_staging_find(node, leader);
	if (!err)
		*data = node->members[leader].staging +
			zcoll_stage_offset(node, node->step);
	return err;
}

/* Lists as terms the pieces of @rank's subtree, which ends at @end. */
static int add_terms(const struct zcoll_fold *fold, int rank, int end,
		     struct zcoll_term **term)
{
	struct zcoll_node *node = fold->node;
	const char *partial = NULL;
	int err = end - rank > 1 ? zcoll_fold_find(fold, rank, &partial) : 0;

	for (int at = rank, next; !err && at < end; at = next) {
		const struct zcoll_slot *slot = zcoll_slot_of(node, at);

		next = zcoll_tree_piece(at, end, node->size);
		if (next - at == 1) {
			**term = (struct zcoll_term){
				.data = (const char *)slot + fold->offset,
				.scale = slot->scale,
			};
		} else {
			**term = (struct zcoll_term){
				.data = partial,
				.partial = true,
				.height = 32 - __builtin_clz(next - at - 1),
			};
			partial += fold->partial_bytes;
		}
		if (node->members[at].remote)
			zcoll_counter_add(&node->remote_bytes,
					  fold->count << zcoll_term_shift(
						  &fold->arithmetic,
						  (*term)->partial));
		++*term;
	}
	return err;
}

/* A piece of a child lies within one of ours, so the terms divide among those. */
int zcoll_fold_subtree(const struct zcoll_fold *fold)
{
	struct zcoll_node *node = fold->node;
	const struct zcoll_tree *tree = node->tree;
	struct zcoll_term *term = tree->terms;
	int rank = node->rank, end = tree->ends[rank];
	char *out = fits_in_slot(fold, rank) ?
			    node->mine->tree_slots[node->step & 1].tiny :
			    node->staging.memory +
				    zcoll_stage_offset(node, node->step);
	int err = add_terms(fold, rank, rank + 1, &term);

	for_each_child(child, tree, rank)
		err = err ?: add_terms(fold, child, tree->ends[child], &term);
	term = tree->terms;
	for (int at = rank, next; !err && at < end; at = next) {
		unsigned int nr = 0;

		next = zcoll_tree_piece(at, end, node->size);
		for (int covered = at; covered < next; nr++)
			covered += 1 << term[nr].height;
		if (next - at > 1) {
			zcoll_join(&fold->arithmetic, out, fold->final && !rank,
				   term, nr, fold->count);
			out += fold->partial_bytes;
		}
		term += nr;
	}
	return err;
}
