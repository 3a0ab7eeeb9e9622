// SPDX-License-Identifier: MIT
/* Divides a reduction among the groups of a node; see partials.h. */
#include "coll/node/levels/partials.h"
#include "reduce/partial.h"

/*
 * All ranks share the top of the tree, unless its operands would then cross
 * between two halves of the node more often than this.
 */
#define SHARED_CROSSINGS 3

/* A subtree of the reduction tree: @count ranks, from @first on. */
struct subtree {
	int first;
	int count;
};

/**
 * struct builder - the state of zcoll_partials_in_rank_order()
 * @halves: for each height, the group that computes the subtree of that height
 *          which spans both halves of the node; 0 if all ranks share it
 */
struct builder {
	struct zcoll_partials *partials;
	const struct zcoll_groups *groups;
	int halves[ZCOLL_MAX_HEIGHT + 1];
};

static void init(struct zcoll_partials *partials, int size, void *memory)
{
	*partials = (struct zcoll_partials){ .list = memory };
	partials->operands = (struct zcoll_operand *)(partials->list + size);
	partials->slots = (uint16_t *)(partials->operands + 2 * (size_t)size);
}

static struct zcoll_partial *begin(struct zcoll_partials *partials, int group)
{
	struct zcoll_partial *partial = &partials->list[partials->nr++];

	partial->group = group;
	partial->first = partials->nr_operands;
	return partial;
}

static unsigned int phase_of(const struct zcoll_partials *partials,
			     struct zcoll_operand operand)
{
	return operand.partial ? partials->list[operand.index].phase : 0;
}

static void add_operand(struct zcoll_partials *partials,
			struct zcoll_partial *partial,
			struct zcoll_operand operand)
{
	partials->operands[partials->nr_operands++] = operand;
	partial->nr++;
	partial->phase =
		max_size(partial->phase, phase_of(partials, operand) + 1);
}

/* Works out how long everything must last. The result is read in the next phase. */
static void finish(struct zcoll_partials *partials)
{
	partials->list[partials->nr - 1].copies = 2;
	for (int i = partials->nr - 1; i >= 0; i--) {
		struct zcoll_partial *partial = &partials->list[i];

		partial->slot = partials->slots[partial->group];
		partials->slots[partial->group] += partial->copies;
		for (int j = 0; j < partial->nr; j++) {
			struct zcoll_operand operand =
				partials->operands[partial->first + j];
			unsigned int copies = partial->phase + 1 -
					      phase_of(partials, operand);

			if (operand.partial)
				partials->list[operand.index].copies = copies;
			else if (copies > partials->input_copies)
				partials->input_copies = copies;
		}
	}
}

static int height_of(struct subtree tree)
{
	return tree.count > 1 ? 32 - __builtin_clz(tree.count - 1) : 0;
}

/* The left or @right side of a subtree of two or more ranks. */
static struct subtree side_of(struct subtree tree, bool right)
{
	int left = 1 << (31 - __builtin_clz(tree.count - 1));

	return right ? (struct subtree){ tree.first + left,
					 tree.count - left } :
		       (struct subtree){ tree.first, left };
}

/* The least group that has all ranks of @tree. */
static int common_group(const struct zcoll_groups *groups, struct subtree tree)
{
	int group = groups->innermost[tree.first];

	for (int i = 1; group && i < tree.count; i++)
		group = zcoll_groups_common(groups, group,
					    groups->innermost[tree.first + i]);
	return group;
}

static int group_of(const struct builder *builder, struct subtree tree)
{
	return common_group(builder->groups, tree) ?:
		       builder->halves[height_of(tree)];
}

/*
 * Groups 1 and 2 are two runs that make up the node, so the subtrees that span
 * both form one path down from the root. Sets @costs[h] to the least crossings with
 * which group h + 1 can get the result of @tree, and @homes[height][h] to the group
 * that computes that subtree if group h + 1 needs it. Counts in @operands those that
 * each half has for the path.
 */
// NOLINTNEXTLINE(misc-no-recursion): at most ZCOLL_MAX_HEIGHT deep
static void count_crossings(const struct zcoll_groups *groups,
			    struct subtree tree, int costs[2], int homes[][2],
			    int operands[2])
{
	int half = zcoll_groups_child(groups, 0, common_group(groups, tree));
	int left[2], right[2];

	if (half) {
		operands[half - 1]++;
		costs[0] = half != 1;
		costs[1] = half != 2;
		return;
	}
	count_crossings(groups, side_of(tree, false), left, homes, operands);
	count_crossings(groups, side_of(tree, true), right, homes, operands);
	for (int h = 0; h < 2; h++) {
		int here = left[h] + right[h], there = left[!h] + right[!h] + 1;

		costs[h] = here <= there ? here : there;
		homes[height_of(tree)][h] = 1 + (here <= there ? h : !h);
	}
}

/*
 * With two halves that are cut at an odd place, each has many partial results. Then
 * fewer cross if each step of the path is computed on one side.
 */
static void choose_halves(struct builder *builder)
{
	const struct zcoll_groups *groups = builder->groups;
	const struct zcoll_group *list = groups->list;
	int homes[ZCOLL_MAX_HEIGHT + 1][2] = { 0 }, operands[2] = { 0 };
	int size = list[0].size, costs[2], home;

	if (groups->nr < 3 || !groups->in_runs || list[2].parent ||
	    list[1].size + list[2].size != size)
		return;
	count_crossings(groups, (struct subtree){ 0, size }, costs, homes,
			operands);
	if (operands[0] * list[2].size + operands[1] * list[1].size <=
	    SHARED_CROSSINGS * size)
		return;
	home = 1 + (costs[1] < costs[0]);
	for (int height = ZCOLL_MAX_HEIGHT; height > 0; height--) {
		home = homes[height][home - 1] ?: home;
		builder->halves[height] = home;
	}
}

/*
 * Visits the operands that @group needs for @tree. Without a @partial it adds those
 * that are partial results, and leaves each one's index in @made, by its first
 * rank. With one, it lists them all.
 */
static void visit(const struct builder *builder, struct subtree tree, int group,
		  struct zcoll_partial *partial, uint16_t *made);

// NOLINTNEXTLINE(misc-no-recursion): at most ZCOLL_MAX_HEIGHT deep
static void add_partial(const struct builder *builder, struct subtree tree,
			uint16_t *made)
{
	int group = group_of(builder, tree);

	visit(builder, tree, group, NULL, made);
	visit(builder, tree, group, begin(builder->partials, group), made);
	made[tree.first] = builder->partials->nr - 1;
}

// NOLINTNEXTLINE(misc-no-recursion): at most ZCOLL_MAX_HEIGHT deep
static void visit(const struct builder *builder, struct subtree tree, int group,
		  struct zcoll_partial *partial, uint16_t *made)
{
	bool leaf = tree.count == 1;

	if (!leaf && group_of(builder, tree) == group) {
		visit(builder, side_of(tree, false), group, partial, made);
		visit(builder, side_of(tree, true), group, partial, made);
	} else if (partial) {
		add_operand(builder->partials, partial,
			    (struct zcoll_operand){ leaf ? tree.first :
							   made[tree.first],
						    height_of(tree), !leaf });
	} else if (!leaf) {
		add_partial(builder, tree, made);
	}
}

void zcoll_partials_in_rank_order(struct zcoll_partials *partials,
				  const struct zcoll_groups *groups,
				  void *memory)
{
	struct builder builder = { .partials = partials, .groups = groups };
	uint16_t made[1 << ZCOLL_MAX_HEIGHT];
	int size = groups->list[0].size;

	init(partials, size, memory);
	choose_halves(&builder);
	add_partial(&builder, (struct subtree){ 0, size }, made);
	finish(partials);
}

/* Children come after their parents, so the groups are taken from last to first. */
void zcoll_partials_in_any_order(struct zcoll_partials *partials,
				 const struct zcoll_groups *groups,
				 void *memory)
{
	int last = groups->nr - 1;

	init(partials, groups->list[0].size, memory);
	for (int index = last; index >= 0; index--) {
		const struct zcoll_group *group = &groups->list[index];
		struct zcoll_partial *partial = begin(partials, index);

		for (int i = 0; i < group->size; i++) {
			int rank = group->members[i];
			int child = zcoll_groups_child(groups, index,
						       groups->innermost[rank]);
			struct zcoll_operand operand = { .index = rank };

			if (child != index) {
				if (groups->list[child].members[0] != rank)
					continue;
				operand.index = last - child;
				operand.partial = true;
			}
			add_operand(partials, partial, operand);
		}
	}
	finish(partials);
}
