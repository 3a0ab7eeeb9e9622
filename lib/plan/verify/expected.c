// SPDX-License-Identifier: MIT
/* What each operation must give. This shares no logic with the planners. */
#include "base/error.h"
#include "plan/verify/proof.h"

/* The last power of two below @n. */
static int first_half(int n)
{
	int half = 1;

	while (2 * half < n)
		half *= 2;
	return half;
}

/* The tree over @n of @ranks, or of 0, 1 and so on, from index @first. */
static struct zcoll_symbol rank_tree(const int *ranks, int first, int n)
{
	int half = first_half(n);

	if (n == 1)
		return input_symbol(ranks ? ranks[first] : first, 0);
	return join_symbols(rank_tree(ranks, first, half),
			    rank_tree(ranks, first + half, n - half));
}

/* The tree over @n nodes, with only the ranks below @limit; unset if none. */
static struct zcoll_symbol node_tree(const struct zcoll_topology *topology,
				     int node, int n, int limit)
{
	struct zcoll_symbol left = {}, right;
	int first = topology->first[node], half = first_half(n), nr = 0;

	if (n > 1) {
		left = node_tree(topology, node, half, limit);
		right = node_tree(topology, node + half, n - half, limit);
		return right.form ? join_symbols(left, right) : left;
	}
	while (nr < node_size(topology, node) &&
	       topology->order[first + nr] < limit)
		nr++;
	return nr ? rank_tree(topology->order, first, nr) : left;
}

static int check_element(const struct zcoll_symbol *out, size_t i, int rank,
			 struct zcoll_symbol want, enum zcoll_order order)
{
	const char *flaw = NULL;

	if (!out[i].form)
		flaw = "is never written";
	else if (out[i].ranks != want.ranks)
		flaw = "holds the wrong ranks' inputs";
	else if (out[i].column != want.column)
		flaw = "holds the wrong element of the input";
	else if (out[i].form != want.form)
		flaw = want.form == ZCOLL_FINAL ? "is not made final" :
						  "has been through arithmetic";
	else if (order != ZCOLL_ORDER_ANY && out[i].shape != want.shape)
		flaw = "does not follow the reduction tree";
	if (!flaw)
		return 0;
	return zcoll_error(-EPROTO, "wrong result: rank %d output %zu %s", rank,
			   i, flaw);
}

/* Where what @giver has for @taker starts in its input. */
static size_t source(const struct zcoll_problem *giver, int taker)
{
	if (!traits_of(giver)->in_blocks)
		return 0;
	return block_start(giver, giver->in_bounds, taker);
}

static int verify_reduction(const struct zcoll_problem *problem,
			    enum zcoll_order order, unsigned int divisor,
			    const struct zcoll_symbol *out)
{
	const struct zcoll_topology *topology = problem->topology;
	size_t count = zcoll_problem_out_count(problem);
	int limit = topology->size, rank = problem->rank, err = 0;
	struct zcoll_symbol want;

	if (traits_of(problem)->scans)
		limit = rank + (problem->pattern == ZCOLL_PATTERN_SCAN);
	if (divisor != (unsigned int)limit)
		return zcoll_error(
			-EPROTO,
			"wrong result: rank %d would divide an average by %u, not %d",
			rank, divisor, limit);
	if (!count)
		return 0;
	want = order == ZCOLL_ORDER_TREE ?
		       node_tree(topology, 0, topology->nr_nodes, limit) :
		       rank_tree(NULL, 0, limit);
	want.form = ZCOLL_FINAL;
	want.column = source(problem, rank);
	for (size_t i = 0; i < count && !err; i++, want.column++)
		err = check_element(out, i, rank, want, order);
	return err;
}

int zcoll_verify_output(const struct zcoll_problem *problems, int rank,
			enum zcoll_order order, unsigned int divisor,
			const struct zcoll_symbol *out)
{
	const struct zcoll_problem *problem = &problems[rank];
	const struct zcoll_traits *traits = traits_of(problem);
	size_t count = zcoll_problem_out_count(problem), start = 0;
	int giver = traits->out_blocks ? 0 : problem->root, err = 0;

	if (traits->reduces)
		return verify_reduction(problem, order, divisor, out);
	for (; start < count && !err; giver++) {
		struct zcoll_symbol want =
			input_symbol(giver, source(&problems[giver], rank));
		size_t end = count;

		if (traits->out_blocks)
			end = block_start(problem, problem->out_bounds,
					  giver + 1);
		for (; start < end && !err; start++, want.column++)
			err = check_element(out, start, rank, want,
					    ZCOLL_ORDER_FLAT);
	}
	return err;
}
