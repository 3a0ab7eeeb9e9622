// SPDX-License-Identifier: MIT
/*
 * Grow. Newcomers have no descriptor or address of any member, and may turn one
 * node into several. So the new communicator comes from a bootstrap, like a first
 * one, and shares nothing with the old that a newcomer's failure could harm.
 *
 *  1. On the old communicator, the members check their new ranks and share the id.
 *  2. Members and newcomers start the new one. That may fail on only some of them.
 *  3. On the old one, the members find out whether it has failed on any member. If
 *     so, all drop the new one, and return the same error.
 *  4. All pass a barrier on the new one. So no newcomer is given a communicator that
 *     the members have dropped, which it could shrink to a job of its own.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "boot/bootstrap.h"
#include "comm/grow.h"
#include "comm/multinode.h"
#include "comm/submit.h"
#include "p2p/peer_status.h"

/* The waits of step 2: two bootstraps, the rail check and the first agreement. */
#define START_TIMEOUTS 4

/* What a member says in steps 1 and 3. @id is a hash, or 0 if it has none. */
struct entry {
	uint64_t id;
	int rank;
	int size;
	int64_t error;
};

/**
 * struct grow - a member's state
 * @old: the old communicator, or its first member if it is a group
 * @args: the caller's
 * @entries: by old rank
 * @timeout_ns: for waits on @old
 */
struct grow {
	struct zcoll_comm *old;
	const struct zcoll_grow_args *args;
	struct entry *entries;
	uint64_t timeout_ns;
};

struct zcoll_heritage zcoll_comm_heritage(const struct zcoll_comm *comm)
{
	const struct zcoll_settings *settings = &comm->node->settings;

	return (struct zcoll_heritage){
		.timeout_ns = settings->timeout_ns,
		.paths = settings->paths,
		.flags = settings->flags,
		.nr_members = comm->nr_members,
		.by_placement = settings->by_placement,
		.spans_nodes = comm->multinode,
	};
}

static struct zcoll_call call_of(enum zcoll_opcode opcode, size_t bytes,
				 uint64_t timeout_ns)
{
	return (struct zcoll_call){
		.signature = { .opcode = opcode,
			       .count = bytes,
			       .type = ZCOLL_U8 },
		.shape = zcoll_operations[opcode].shape,
		.block = bytes,
		.options.timeout_ns = timeout_ns,
		.options.label = "grow",
	};
}

static int gather_entries(struct grow *grow, const struct entry *mine)
{
	struct zcoll_call call =
		call_of(ZCOLL_OP_SPLIT, sizeof(*mine), grow->timeout_ns);

	call.in = zcoll_flat(mine, sizeof(*mine));
	call.out = zcoll_flat(grow->entries, grow->old->size * sizeof(*mine));
	return zcoll_comm_submit(grow->old, &call, NULL);
}

/* @text is a string afterwards, even if the network has brought something else. */
static int broadcast_text(struct grow *grow, char *text, size_t size, int root)
{
	struct zcoll_call call =
		call_of(ZCOLL_OP_BROADCAST, size, grow->timeout_ns);
	int err;

	call.signature.root = root;
	call.out = zcoll_flat(text, size);
	if (grow->old->rank == root)
		call.in = call.out;
	err = zcoll_comm_submit(grow->old, &call, NULL);
	text[size - 1] = '\0';
	return err;
}

/* Every member finds the same fault. */
static int check_ranks(const struct entry *entries, int nr)
{
	int size = entries[0].size;

	for (int i = 1; i < nr; i++)
		if (entries[i].size != size)
			return zcoll_error(
				-EINVAL,
				"grow: ranks disagree on nr_ranks: rank 0 has %d, rank %d has %d",
				size, i, entries[i].size);
	if (size < nr || size > ZCOLL_MAX_RANKS)
		return zcoll_error(-EINVAL,
				   "grow: nr_ranks is %d, not from %d to %d",
				   size, nr, ZCOLL_MAX_RANKS);
	for (int i = 0; i < nr; i++) {
		int rank = entries[i].rank;

		if (rank < 0 || rank >= size)
			return zcoll_error(
				-EINVAL,
				"grow: rank %d asks to be rank %d, which is not from 0 to %d",
				i, rank, size - 1);
		if (i && rank <= entries[i - 1].rank)
			return zcoll_error(
				-EINVAL,
				"grow: members keep their order, but ranks %d and %d ask to be ranks %d and %d",
				i - 1, i, entries[i - 1].rank, rank);
	}
	return 0;
}

/* Returns the first member that has an id, or an error. */
static int find_id(const struct entry *entries, int nr)
{
	int first = -1;

	for (int i = 0; i < nr; i++) {
		if (!entries[i].id)
			continue;
		if (first < 0)
			first = i;
		if (entries[i].id != entries[first].id)
			return zcoll_error(
				-EINVAL,
				"grow: ranks %d and %d have different ids",
				first, i);
	}
	return first < 0 ? zcoll_error(-EINVAL, "grow: no rank has an id") :
			   first;
}

static uint64_t hash_id(const struct zcoll_id *id)
{
	size_t len = 0;

	if (!id)
		return 0;
	/* An id may have been through a file, and gained a line end. */
	while (len < sizeof(id->text) && id->text[len] > ' ')
		len++;
	return hash_text(id->text, len) | 1;
}

/* Step 1. */
static int share_id(struct grow *grow, struct zcoll_id *id)
{
	const struct zcoll_grow_args *args = grow->args;
	const struct entry mine = { .id = hash_id(args->id),
				    .rank = args->rank,
				    .size = args->size };
	int nr = grow->old->size, root;
	int err = gather_entries(grow, &mine) ?: check_ranks(grow->entries, nr);

	if (err)
		return err;
	root = find_id(grow->entries, nr);
	if (root < 0)
		return root;
	*id = args->id ? *args->id : (struct zcoll_id){ 0 };
	return broadcast_text(grow, id->text, sizeof(id->text), root);
}

/* Paths and timeouts may differ between ranks, but these may not. */
static int take_id(const struct zcoll_comm *comm, const struct zcoll_id *id,
		   const struct zcoll_grow_args *args,
		   struct zcoll_identity *identity)
{
	const struct zcoll_init_opts opts = { .id = id,
					      .rank = args->rank,
					      .nr_ranks = args->size };
	struct zcoll_heritage ours = zcoll_comm_heritage(comm), theirs;

	if (!zcoll_id_heritage(id, &theirs))
		return zcoll_error(
			-EINVAL,
			"grow: the id is not one that zcoll_grow_id_create made");
	if (theirs.flags != ours.flags ||
	    theirs.nr_members != ours.nr_members ||
	    theirs.by_placement != ours.by_placement ||
	    theirs.spans_nodes != ours.spans_nodes)
		return zcoll_error(
			-EINVAL,
			"grow: the id was made for another communicator");
	return zcoll_identity_from_opts(&opts, identity);
}

/* Step 2. Newcomers know nothing of the old job, so to the tools this is a new one. */
static int start(const struct zcoll_identity *identity, size_t nr_members,
		 const struct zcoll_settings *settings, const char *name,
		 struct zcoll_comm **result)
{
	struct zcoll_comm *first = NULL;
	int err = zcoll_comm_start(identity, settings, name, &first);

	if (err)
		return err;
	if (nr_members == 1) {
		*result = first;
		return 0;
	}
	err = zcoll_comm_copy_to_group(first, nr_members, settings, name,
				       result);
	zcoll_comm_destroy(first);
	return err;
}

/* Step 3. @err is the outcome of our step 2, which other members may still be in. */
static int agree(struct grow *grow, int err)
{
	const struct entry mine = { .error = err };
	char text[ZCOLL_MESSAGE_SIZE] = "";

	snprintf(text, sizeof(text), "%s", zcoll_last_error());
	for (int i = 0; i < START_TIMEOUTS; i++)
		grow->timeout_ns = time_add(grow->timeout_ns,
					    grow->args->settings.timeout_ns);
	grow->timeout_ns = time_add(grow->timeout_ns, ZCOLL_GRACE_NS);
	err = gather_entries(grow, &mine);
	for (int rank = 0; !err && rank < grow->old->size; rank++) {
		int theirs = (int)grow->entries[rank].error;

		if (theirs)
			err = broadcast_text(grow, text, sizeof(text), rank) ?:
				      zcoll_error(theirs, "%s", text);
	}
	return err;
}

/* Step 4. */
static int commit(struct zcoll_comm *made)
{
	const struct zcoll_call call =
		call_of(ZCOLL_OP_BARRIER, 0, made->node->settings.timeout_ns);

	return zcoll_comm_submit(made->members[0], &call, NULL);
}

static void subscribe_to_leaders(const struct zcoll_comm *comm)
{
	const struct zcoll_topology *topology = &comm->multinode->topology;

	for (int rank = 0; rank < comm->size; rank++)
		if (zcoll_local_rank(comm, rank) < 0 &&
		    topology->position[rank] ==
			    topology->first[topology->node[rank]])
			zcoll_net_context_subscribe(
				comm->multinode->net_context, rank);
}

/*
 * After step 4 has failed. Usually all members have passed step 3, some may have
 * returned, and so we too must return the new communicator, failed as it is. But if
 * a member has died in step 3, that may have failed on others, who then stay with the
 * old one. They have failed it, and the news is on its way.
 */
static int await_news(struct zcoll_comm *old)
{
	const struct timespec nap = to_timespec(NSEC_PER_MSEC);
	uint64_t deadline = awake_ns() + ZCOLL_GRACE_NS;

	if (old->multinode)
		subscribe_to_leaders(old);
	while (!zcoll_any_failure(old) && awake_ns() < deadline)
		nanosleep(&nap, NULL);
	return zcoll_adopt_failure(old);
}

/* Tells the newcomers why. Keeps this thread's message. */
static void drop(struct zcoll_comm *made, int err)
{
	char text[ZCOLL_MESSAGE_SIZE];

	snprintf(text, sizeof(text), "%s", zcoll_last_error());
	zcoll_node_fail(made->node, err, "%s", text);
	zcoll_comm_destroy(made);
	zcoll_set_error("%s", text);
}

static int run(struct grow *grow, const struct zcoll_comm *comm,
	       struct zcoll_comm **made)
{
	const struct zcoll_grow_args *args = grow->args;
	struct zcoll_identity identity;
	struct zcoll_id id;
	int err = share_id(grow, &id);

	if (err)
		return err;
	err = take_id(comm, &id, args, &identity) ?:
		      start(&identity, comm->nr_members, &args->settings,
			    args->name, made);
	err = agree(grow, err);
	if (!err && *made && commit(*made))
		err = await_news(grow->old);
	return err;
}

int zcoll_comm_grow(struct zcoll_comm *comm, const struct zcoll_grow_args *args,
		    struct zcoll_comm **result)
{
	struct grow grow = {
		.old = comm->members[0],
		.args = args,
		.timeout_ns = comm->node->settings.timeout_ns,
	};
	struct zcoll_comm *made = NULL;
	int err = zcoll_comm_refusal(comm, "grow");

	if (err)
		return err;
	grow.entries = calloc(comm->size, sizeof(*grow.entries));
	/* The others must not wait for a rank that cannot take part. */
	if (!grow.entries)
		return zcoll_node_fail(comm->node, -ENOMEM,
				       "grow: rank %d is out of memory",
				       comm->rank);
	err = run(&grow, comm, &made);
	free(grow.entries);
	if (made && err) {
		drop(made, err);
	} else if (made) {
		for_each_member(member, made) {
			member->node->idle = comm->node->idle;
			member->node->idle_arg = comm->node->idle_arg;
		}
		*result = made;
	}
	return err;
}

int zcoll_comm_join(const struct zcoll_identity *identity,
		    const struct zcoll_heritage *heritage,
		    const struct zcoll_settings *settings, const char *name,
		    struct zcoll_comm **result)
{
	struct zcoll_comm *made = NULL;
	int err = start(identity, heritage->nr_members, settings, name, &made);

	if (err)
		return err;
	err = commit(made);
	if (err)
		drop(made, err);
	else
		*result = made;
	return err;
}
