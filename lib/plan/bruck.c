// SPDX-License-Identifier: MIT
/* Bruck's algorithms: log2(n) rounds for any n, on blocks rotated to start at ours. */
#include "plan/builder.h"

static int lesser(int a, int b)
{
	return a < b ? a : b;
}

/* Elements in @nr blocks of dense @shape, from ours on, wrapping at the end. */
static size_t rotated(const struct blocks *shape, int me, int nr)
{
	int head = lesser(nr, shape->nr - me);

	return span(shape, me, me + head).count +
	       (nr > head ? span(shape, 0, nr - head).count : 0);
}

/* With empty blocks this is the dissemination barrier. */
static void allgather(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	struct blocks shape = zcoll_blocks_shape(builder, &task->outs);
	struct part tmp = scratch(builder, false, whole(&shape).count);
	int me = group->me, size = group->size;

	zcoll_builder_copy(builder, tmp, task->in);
	for (int have = 1; have < size; have *= 2) {
		int nr = lesser(have, size - have);
		size_t held = rotated(&shape, me, have);

		zcoll_builder_send(builder, group, neighbour(group, -have),
				   subpart(tmp, 0, rotated(&shape, me, nr)));
		zcoll_builder_recv(
			builder, group, neighbour(group, have),
			subpart(tmp, held,
				rotated(&shape, me, have + nr) - held));
		fence(builder);
	}
	tmp.at.offset -=
		/* unsigned wrap-around is intended */
		block(&shape, me).at.offset;
	shape.base = tmp.at;
	zcoll_blocks_copy(builder, &task->outs, me, &shape, me, size - me);
	shape.base.offset += tmp.count;
	zcoll_blocks_copy(builder, &task->outs, 0, &shape, 0, me);
}

/*
 * Moves the blocks whose index has @bit to or from @packed. Returns how many.
 */
static int move_blocks(struct builder *builder, const struct blocks *tmp,
		       const struct blocks *packed, int bit, bool pack)
{
	int moved = 0;

	for (int i = bit; i < tmp->nr; i += 2 * bit) {
		int run = lesser(bit, tmp->nr - i);

		if (pack)
			zcoll_blocks_copy(builder, packed, moved, tmp, i, run);
		else
			zcoll_blocks_copy(builder, tmp, i, packed, moved, run);
		moved += run;
	}
	return moved;
}

/* Block i of the rotation has i members to go: a hop for each bit of i. */
static void alltoall(struct builder *builder, const struct task *task)
{
	const struct group *group = &task->group;
	int me = group->me, size = group->size;
	struct blocks tmp = zcoll_blocks_mirror(builder, &task->ins, ZCOLL_TMP);
	size_t half = size / 2 * tmp.count;
	struct blocks leaving = cut(scratch(builder, false, half), size / 2);
	struct blocks coming = cut(scratch(builder, false, half), size / 2);

	zcoll_blocks_copy(builder, &tmp, 0, &task->ins, me, size - me);
	zcoll_blocks_copy(builder, &tmp, size - me, &task->ins, 0, me);
	for (int bit = 1; bit < size; bit *= 2) {
		int nr = move_blocks(builder, &tmp, &leaving, bit, true);

		zcoll_builder_send(builder, group, neighbour(group, bit),
				   span(&leaving, 0, nr));
		zcoll_builder_recv(builder, group, neighbour(group, -bit),
				   span(&coming, 0, nr));
		fence(builder);
		move_blocks(builder, &tmp, &coming, bit, false);
	}
	for (int i = 0; i < size; i++)
		zcoll_builder_copy(builder,
				   block(&task->outs, neighbour(group, -i)),
				   block(&tmp, i));
}

planner_table zcoll_bruck_planner = {
	[ZCOLL_PATTERN_BARRIER] = allgather,
	[ZCOLL_PATTERN_ALLGATHER] = allgather,
	[ZCOLL_PATTERN_ALLTOALL] = alltoall,
};
