// SPDX-License-Identifier: MIT
/* Communicators that are made from others, with no socket and no descriptor. */
#include <stdlib.h>

#include "comm/collective.h"
#include "comm/spread.h"
#include "comm/witness.h"

struct ballot {
	int color;
	int key;
	struct zcoll_recruit recruit;
};

static int compare_ballots(const void *a, const void *b)
{
	const struct ballot *left = a, *right = b;

	if (left->key != right->key)
		return left->key < right->key ? -1 : 1;
	return left->recruit.seat.old_rank - right->recruit.seat.old_rank;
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

static int make_parts(const struct zcoll_comm *comm,
		      const struct zcoll_recipe *recipe,
		      struct zcoll_parts *parts)
{
	int err = zcoll_node_create(&recipe->settings, recipe->name,
				    &parts->node);

	return err || !comm->spread ? err : zcoll_dock_open(&parts->dock);
}

static int recruit_color(struct zcoll_parts *parts,
			 const struct zcoll_comm *comm,
			 const struct ballot *mine, struct ballot *all,
			 struct zcoll_comm **result)
{
	/* Each is smaller than the ballot that it comes from. */
	struct zcoll_recruit *recruits = (struct zcoll_recruit *)all;
	int size = 0;

	/* Ballots may have come over the network, so their places say whose. */
	all[comm->rank] = *mine;
	for (int i = 0; i < comm->size; i++)
		all[i].recruit.seat.old_rank = i;
	qsort(all, comm->size, sizeof(*all), compare_ballots);
	for (int i = 0; i < comm->size; i++)
		if (all[i].color == mine->color)
			memmove(&recruits[size++], &all[i].recruit,
				sizeof(*recruits));
	return zcoll_spread_derive(parts, comm, recruits, size, result);
}

static int split(struct zcoll_comm *comm, const struct zcoll_recipe *recipe,
		 struct zcoll_comm **result)
{
	struct ballot *all = calloc(comm->size, sizeof(*all));
	int err = all ? 0 : zcoll_no_memory();
	struct zcoll_parts parts = { 0 };
	struct ballot mine;

	if (!err && recipe->color != ZCOLL_NO_COLOR)
		err = make_parts(comm, recipe, &parts);
	memset(&mine, 0, sizeof(mine));
	mine.color = recipe->color;
	mine.key = recipe->key;
	mine.recruit.seat.old_rank = comm->rank;
	if (parts.node)
		mine.recruit.seat.card = parts.node->card;
	if (parts.dock)
		mine.recruit.dock = zcoll_dock_id(parts.dock);
	/* The others must not wait for a rank that cannot take part. */
	if (err)
		zcoll_node_fail(comm->node, err, "split: rank %d: %s",
				comm->rank, zcoll_last_error());
	else
		err = vote(comm, &mine, all, recipe->settings.timeout_ns);
	if (!err && parts.node)
		err = recruit_color(&parts, comm, &mine, all, result);
	zcoll_parts_free(&parts);
	free(all);
	return err;
}

static int shrink_once(struct zcoll_comm *comm,
		       const struct zcoll_recipe *recipe,
		       struct zcoll_comm **result)
{
	struct zcoll_parts parts = { 0 };
	struct zcoll_node *node;
	int err;

	if (!comm->spread) {
		err = zcoll_node_shrink(comm->node, &recipe->settings,
					recipe->name, &node);
		return node ? zcoll_comm_adopt(node, NULL, result) ?: err : err;
	}
	err = make_parts(comm, recipe, &parts) ?:
		      zcoll_spread_shrink(&parts, comm, result);
	zcoll_parts_free(&parts);
	return err;
}

static int derive_one(struct zcoll_comm *comm,
		      const struct zcoll_recipe *recipe,
		      struct zcoll_comm **result)
{
	struct zcoll_comm *made = NULL;
	int err = recipe->shrink ? shrink_once(comm, recipe, &made) :
				   split(comm, recipe, &made);

	/* To a shrink, a death on the way is only a reason for another. */
	while (err && made) {
		struct zcoll_comm *failed = made;

		made = NULL;
		if (recipe->shrink && err == -ECONNRESET)
			err = shrink_once(failed, recipe, &made);
		zcoll_comm_destroy(failed);
	}
	if (made) {
		made->node->idle = comm->node->idle;
		made->node->idle_arg = comm->node->idle_arg;
		zcoll_witness_open(made, comm);
		*result = made;
	}
	return err;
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
