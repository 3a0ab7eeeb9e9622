// SPDX-License-Identifier: MIT
/*
 * Dup, split and shrink: communicators that are derived from another, with no
 * new bootstrap and no passing of descriptors.
 */
#include <stdlib.h>

#include "comm/submit.h"
#include "comm/multinode.h"

/*
 * A shrink gives up after this many failed attempts in a row that lost no rank.
 */
#define MAX_RETRIES 3

struct split_entry {
	int color;
	int key;
	struct zcoll_rank_addr rank_addr;
};

static int compare_entries(const void *a, const void *b)
{
	const struct split_entry *left = a, *right = b;

	if (left->key != right->key)
		return left->key < right->key ? -1 : 1;
	return left->rank_addr.old_rank - right->rank_addr.old_rank;
}

static int gather_entries(struct zcoll_comm *comm,
			  const struct split_entry *mine,
			  struct split_entry *all,
			  const struct zcoll_settings *settings)
{
	const char *made_by = settings->made_by;
	const struct zcoll_call call = {
		.signature = { .opcode = ZCOLL_OP_SPLIT,
			       .count = sizeof(*mine),
			       .type = ZCOLL_U8 },
		.shape = zcoll_operations[ZCOLL_OP_SPLIT].shape,
		.block = sizeof(*mine),
		.in = zcoll_flat(mine, sizeof(*mine)),
		.out = zcoll_flat(all, comm->size * sizeof(*mine)),
		.options.timeout_ns = settings->timeout_ns,
		.options.label = strcmp(made_by, "split") ? made_by : NULL,
	};

	return zcoll_comm_submit(comm, &call, NULL);
}

static int make_parts(const struct zcoll_comm *comm,
		      const struct zcoll_derive_args *args,
		      struct zcoll_parts *parts)
{
	int err = zcoll_node_create(&args->settings, args->name, &parts->node);

	return err || !comm->multinode ?
		       err :
		       zcoll_net_context_open(&parts->net_context);
}

static int derive_color(struct zcoll_parts *parts,
			const struct zcoll_comm *comm,
			const struct split_entry *mine, struct split_entry *all,
			struct zcoll_comm **result)
{
	/*
	 * Compacted in place: an address is smaller than the entry that holds
	 * it.
	 */
	struct zcoll_rank_addr *rank_addrs = (struct zcoll_rank_addr *)all;
	int size = 0;

	/*
	 * Entries may come from the network, so take each rank from its index.
	 */
	all[comm->rank] = *mine;
	for (int i = 0; i < comm->size; i++)
		all[i].rank_addr.old_rank = i;
	qsort(all, comm->size, sizeof(*all), compare_entries);
	for (int i = 0; i < comm->size; i++)
		if (all[i].color == mine->color)
			memmove(&rank_addrs[size++], &all[i].rank_addr,
				sizeof(*rank_addrs));
	return zcoll_multinode_derive(parts, comm, rank_addrs, size, result);
}

static int split(struct zcoll_comm *comm, const struct zcoll_derive_args *args,
		 struct zcoll_comm **result)
{
	struct split_entry *all = calloc(comm->size, sizeof(*all));
	int err = all ? 0 : zcoll_no_memory();
	struct zcoll_parts parts = { 0 };
	struct split_entry mine;

	if (!err && args->color != ZCOLL_NO_COLOR)
		err = make_parts(comm, args, &parts);
	memset(&mine, 0, sizeof(mine));
	mine.color = args->color;
	mine.key = args->key;
	mine.rank_addr.old_rank = comm->rank;
	if (parts.node)
		mine.rank_addr.shm_addr = parts.node->shm_addr;
	if (parts.net_context)
		mine.rank_addr.net_context =
			zcoll_net_context_id(parts.net_context);
	/* The others must not wait for a rank that cannot take part. */
	if (err)
		zcoll_node_fail(comm->node, err, "%s: rank %d: %s",
				args->settings.made_by, comm->rank,
				zcoll_last_error());
	else
		err = gather_entries(comm, &mine, all, &args->settings);
	if (!err && parts.node)
		err = derive_color(&parts, comm, &mine, all, result);
	zcoll_parts_free(&parts);
	free(all);
	return err;
}

/* Returns their number, which is never 0, or an error. */
static int find_survivors(struct zcoll_comm *comm,
			  const struct zcoll_parts *parts,
			  struct zcoll_rank_addr *survivors)
{
	const struct zcoll_node *next = parts->node;
	int size;

	if (comm->multinode)
		size = zcoll_multinode_survivors(comm, parts, survivors);
	else
		size = zcoll_node_survivors(comm->node, &next->shm_addr,
					    next->settings.timeout_ns,
					    survivors);
	if (size)
		return size;
	return zcoll_error(
		-ETIMEDOUT,
		"shrink: rank %d came too late, and the others went on without it",
		comm->rank);
}

/* If a survivor dies or stops meanwhile, there is both an error and a @result. */
static int shrink_once(struct zcoll_comm *comm,
		       const struct zcoll_derive_args *args,
		       struct zcoll_comm **result)
{
	struct zcoll_rank_addr *survivors =
		calloc(comm->size, sizeof(*survivors));
	struct zcoll_parts parts = { 0 };
	int ret;

	if (!survivors)
		return zcoll_no_memory();
	ret = make_parts(comm, args, &parts) ?:
		      find_survivors(comm, &parts, survivors);
	if (ret > 0)
		ret = zcoll_multinode_derive(&parts, comm, survivors, ret,
					     result);
	zcoll_parts_free(&parts);
	free(survivors);
	/* A rank that has the result already has aborted it, or is shrinking it. */
	return ret == -ECANCELED && *result ? 0 : ret;
}

static void finish_derived(struct zcoll_comm *made,
			   const struct zcoll_comm *parent)
{
	made->node->idle = parent->node->idle;
	made->node->idle_arg = parent->node->idle_arg;
	zcoll_comm_publish(made, parent);
}

/* With ZCOLL_NO_COLOR, @result is left alone. */
static int split_one(struct zcoll_comm *comm,
		     const struct zcoll_derive_args *args,
		     struct zcoll_comm **result)
{
	struct zcoll_comm *made = NULL;
	int err = split(comm, args, &made);

	if (made && err) {
		zcoll_comm_destroy(made);
	} else if (made) {
		finish_derived(made, comm);
		*result = made;
	}
	return err;
}

int zcoll_comm_copy_to_group(struct zcoll_comm *first, size_t nr,
			     const struct zcoll_settings *settings,
			     const char *name, struct zcoll_comm **result)
{
	struct zcoll_comm **members = calloc(nr, sizeof(void *));
	const struct zcoll_derive_args copy = { .settings = *settings,
						.name = name };
	int err = 0;

	if (!members)
		return zcoll_no_memory();
	members[0] = first;
	for (size_t i = 1; !err && i < nr; i++)
		err = split_one(first, &copy, &members[i]);
	if (!err)
		err = zcoll_comm_group(members, nr, result);
	for (size_t i = 1; i < nr && members[i]; i++)
		zcoll_comm_destroy(members[i]);
	free(members);
	return err;
}

static int split_group(struct zcoll_comm *group,
		       const struct zcoll_derive_args *args,
		       struct zcoll_comm **result)
{
	struct zcoll_comm *first = NULL;
	int err = split_one(group->members[0], args, &first);

	if (!first)
		return err;
	err = zcoll_comm_copy_to_group(first, group->nr_members,
				       &args->settings, args->name, result);
	zcoll_comm_destroy(first);
	return err;
}

/*
 * If a rank dies or stops during a shrink, we shrink again. That must start
 * from the new communicator which has just failed, since other ranks may
 * already have been given it. For the same reason, if we give up, it is kept as
 * the successor for the next call.
 */
static int shrink(struct zcoll_comm *comm, const struct zcoll_derive_args *args,
		  struct zcoll_comm **result)
{
	struct zcoll_comm *first = comm->members[0], *made;
	int retries = 0, err;

	do {
		struct zcoll_comm *from = first->successor ?: first;

		made = NULL;
		err = shrink_once(from, args, &made);
		if (!made)
			return err;
		retries = made->size == from->size ? retries + 1 : 0;
		if (first->successor)
			zcoll_comm_destroy(first->successor);
		first->successor = made;
		if (!err)
			finish_derived(made, first);
		if (!err && zcoll_is_group(comm))
			err = zcoll_comm_copy_to_group(made, comm->nr_members,
						       &args->settings,
						       args->name, result);
	} while (zcoll_is_absence(err) && retries < MAX_RETRIES);
	if (err)
		return err;
	first->successor = NULL;
	first->shrunk = true;
	if (zcoll_is_group(comm))
		zcoll_comm_destroy(made);
	else
		*result = made;
	return 0;
}

int zcoll_comm_derive(struct zcoll_comm *comm,
		      const struct zcoll_derive_args *args,
		      struct zcoll_comm **result)
{
	if (!args->shrink)
		return zcoll_is_group(comm) ? split_group(comm, args, result) :
					      split_one(comm, args, result);
	if (comm->members[0]->shrunk)
		return zcoll_error(
			-EINVAL,
			"shrink: the communicator has been shrunk already");
	/* Adopt a known cause first: it makes a better message than ours. */
	zcoll_comm_async_error(comm);
	for_each_member(member, comm)
		zcoll_node_fail(member->node, -ECANCELED,
				"rank %d is shrinking the communicator",
				comm->rank);
	return shrink(comm, args, result);
}
