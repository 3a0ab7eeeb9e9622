// SPDX-License-Identifier: MIT
/* Bruck's algorithms: log2(n) rounds for any n, on blocks rotated to start at ours. */
#include "plan/builder.h"

static int lesser(int a, int b)
{
	return a < b ? a : b;
}

/* Elements in @nr blocks of dense @shape, from ours on, round the ring. */
static size_t rotated(const struct blocks *shape, int me, int nr)
{
	int head = lesser(nr, shape->nr - me);

	return span(shape, me, me + head).count +
	       (nr > head ? span(shape, 0, nr - head).count : 0);
}

/* With empty blocks this is the dissemination barrier. */
static void allgather(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	struct blocks shape = zcoll_blocks_shape(draft, &task->outs);
	struct part room = scratch(draft, false, whole(&shape).count);
	int me = group->me, size = group->size;

	zcoll_draft_copy(draft, room, task->in);
	for (int have = 1; have < size; have *= 2) {
		int nr = lesser(have, size - have);
		size_t held = rotated(&shape, me, have);

		zcoll_draft_send(draft, group, neighbour(group, -have),
				 subpart(room, 0, rotated(&shape, me, nr)));
		zcoll_draft_recv(
			draft, group, neighbour(group, have),
			subpart(room, held,
				rotated(&shape, me, have + nr) - held));
		fence(draft);
	}
	room.at.offset -=
		block(&shape, me).at.offset; /* wraps, and wraps back */
	shape.base = room.at;
	zcoll_blocks_copy(draft, &task->outs, me, &shape, me, size - me);
	shape.base.offset += room.count;
	zcoll_blocks_copy(draft, &task->outs, 0, &shape, 0, me);
}

/* Moves the blocks whose index has @bit to or from @parcel. Gives how many. */
static int sift(struct draft *draft, const struct blocks *room,
		const struct blocks *parcel, int bit, bool pack)
{
	int moved = 0;

	for (int i = bit; i < room->nr; i += 2 * bit) {
		int run = lesser(bit, room->nr - i);

		if (pack)
			zcoll_blocks_copy(draft, parcel, moved, room, i, run);
		else
			zcoll_blocks_copy(draft, room, i, parcel, moved, run);
		moved += run;
	}
	return moved;
}

/* Block i of the rotation has i members to go: a hop for each bit of i. */
static void alltoall(struct draft *draft, const struct task *task)
{
	const struct group *group = &task->group;
	int me = group->me, size = group->size;
	struct blocks room = zcoll_blocks_mirror(draft, &task->ins, ZCOLL_TMP);
	size_t half = size / 2 * room.count;
	struct blocks leaving = cut(scratch(draft, false, half), size / 2);
	struct blocks coming = cut(scratch(draft, false, half), size / 2);

	zcoll_blocks_copy(draft, &room, 0, &task->ins, me, size - me);
	zcoll_blocks_copy(draft, &room, size - me, &task->ins, 0, me);
	for (int bit = 1; bit < size; bit *= 2) {
		int nr = sift(draft, &room, &leaving, bit, true);

		zcoll_draft_send(draft, group, neighbour(group, bit),
				 span(&leaving, 0, nr));
		zcoll_draft_recv(draft, group, neighbour(group, -bit),
				 span(&coming, 0, nr));
		fence(draft);
		sift(draft, &room, &coming, bit, false);
	}
	for (int i = 0; i < size; i++)
		zcoll_draft_copy(draft,
				 block(&task->outs, neighbour(group, -i)),
				 block(&room, i));
}

planner_table zcoll_bruck_planner = {
	[ZCOLL_PATTERN_BARRIER] = allgather,
	[ZCOLL_PATTERN_ALLGATHER] = allgather,
	[ZCOLL_PATTERN_ALLTOALL] = alltoall,
};
