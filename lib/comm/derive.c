// SPDX-License-Identifier: MIT
/* Communicators that are made from others, with no socket and no descriptor. */
#include <stdlib.h>

#include "comm/collective.h"

struct ballot {
	int color;
	int key;
	struct zcoll_seat seat;
};

static int compare_ballots(const void *a, const void *b)
{
	const struct ballot *left = a, *right = b;

	if (left->key != right->key)
		return left->key < right->key ? -1 : 1;
	return left->seat.old_rank - right->seat.old_rank;
}

static int vote(struct zcoll_comm *comm, const struct ballot *mine,
		struct ballot *all, uint64_t timeout_ns)
{
	const struct zcoll_call call = {
		.signature = { .opcode = ZCOLL_OP_SPLIT,
			       .count = sizeof(*mine),
			       .type = ZCOLL_U8 },
		.shape = zcoll_operations[ZCOLL_OP_SPLIT].shape,
		.block = sizeof(*mine),
		.in = zcoll_flat(mine, sizeof(*mine)),
		.out = zcoll_flat(all, comm->size * sizeof(*mine)),
		.terms.timeout_ns = timeout_ns,
	};

	return zcoll_comm_submit(comm, &call, NULL);
}

static int seat_color(struct zcoll_node *node, const struct zcoll_comm *comm,
		      int color, struct ballot *all, struct zcoll_seat *seats)
{
	int size = 0;

	qsort(all, comm->size, sizeof(*all), compare_ballots);
	for (int i = 0; i < comm->size; i++)
		if (all[i].color == color)
			seats[size++] = all[i].seat;
	return zcoll_node_derive(node, comm->node, seats, size);
}

static int split(struct zcoll_comm *comm, const struct zcoll_recipe *recipe,
		 struct zcoll_node **node)
{
	struct ballot mine = { recipe->color,
			       recipe->key,
			       { .old_rank = comm->rank } };
	struct ballot *all = calloc(comm->size, sizeof(*all));
	struct zcoll_seat *seats = calloc(comm->size, sizeof(*seats));
	int err = all && seats ? 0 : zcoll_no_memory();

	if (!err && recipe->color != ZCOLL_NO_COLOR)
		err = zcoll_node_create(&recipe->settings, recipe->name, node);
	if (*node)
		mine.seat.card = (*node)->card;
	/* The others must not wait for a rank that cannot take part. */
	if (err)
		zcoll_node_fail(comm->node, err, "split: rank %d: %s",
				comm->rank, zcoll_last_error());
	else
		err = vote(comm, &mine, all, recipe->settings.timeout_ns);
	if (!err && *node)
		err = seat_color(*node, comm, recipe->color, all, seats);
	if (err && *node)
		zcoll_node_destroy(*node);
	free(seats);
	free(all);
	return err;
}

static int derive_one(struct zcoll_comm *comm,
		      const struct zcoll_recipe *recipe,
		      struct zcoll_comm **result)
{
	struct zcoll_node *node = NULL;
	int err = recipe->shrink ?
			  zcoll_node_shrink(comm->node, &recipe->settings,
					    recipe->name, &node) :
			  split(comm, recipe, &node);

	if (err || !node)
		return err;
	node->idle = comm->node->idle;
	node->idle_arg = comm->node->idle_arg;
	return zcoll_comm_adopt(node, result);
}

/* The first member decides who is in; the others are copies of its result. */
static int derive_group(struct zcoll_comm *group,
			const struct zcoll_recipe *recipe,
			struct zcoll_comm **result)
{
	struct zcoll_comm **members = calloc(group->nr_members, sizeof(void *));
	const struct zcoll_recipe copy = { .settings = recipe->settings,
					   .name = recipe->name };
	int err;

	if (!members)
		return zcoll_no_memory();
	err = derive_one(group->members[0], recipe, &members[0]);
	for (size_t i = 1; !err && members[0] && i < group->nr_members; i++)
		err = derive_one(members[0], &copy, &members[i]);
	if (!err && members[0])
		err = zcoll_comm_group(members, group->nr_members, result);
	for (size_t i = 0; i < group->nr_members && members[i]; i++)
		zcoll_comm_destroy(members[i]);
	free(members);
	return err;
}

int zcoll_comm_derive(struct zcoll_comm *comm,
		      const struct zcoll_recipe *recipe,
		      struct zcoll_comm **result)
{
	if (recipe->shrink) {
		/* A cause that is known makes a better message than ours. */
		zcoll_comm_async_error(comm);
		for_each_member(member, comm)
			zcoll_node_fail(member->node, -ECANCELED,
					"rank %d is shrinking the communicator",
					comm->rank);
	}
	return zcoll_is_group(comm) ? derive_group(comm, recipe, result) :
				      derive_one(comm, recipe, result);
}
