// SPDX-License-Identifier: MIT
/* Starting a job's first communicator, wherever its ranks turn out to be. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "boot/courier.h"
#include "comm/spread.h"

static bool found_elsewhere(void *rendezvous)
{
	return zcoll_rendezvous_found(rendezvous);
}

static int start_here(struct zcoll_identity identity,
		      struct zcoll_rendezvous *rendezvous,
		      const struct zcoll_settings *settings, const char *name,
		      struct zcoll_comm **comm)
{
	struct zcoll_node *node;

	identity.elsewhere = rendezvous ? found_elsewhere : NULL;
	identity.elsewhere_arg = rendezvous;
	return zcoll_node_start(&identity, settings, name, &node) ?:
		       zcoll_comm_adopt(node, NULL, comm);
}

/* Who we are among the ranks of our node, and where those meet. */
static int find_neighbours(const struct zcoll_parts *parts,
			   struct zcoll_identity *local)
{
	const struct zcoll_record *records = parts->records;

	*local = (struct zcoll_identity){ 0 };
	for (int rank = 0; rank < parts->size; rank++) {
		if (records[rank].node != records[parts->rank].node)
			continue;
		if (!local->size)
			snprintf(local->job, sizeof(local->job),
				 "the node of rank %d, %016" PRIx64, rank,
				 records[rank].dock);
		local->rank += rank < parts->rank;
		local->size++;
	}
	if (local->size > ZCOLL_MAX_LOCAL_RANKS)
		return zcoll_error(
			-EINVAL,
			"init: %d ranks are on this node, which holds at most %d",
			local->size, ZCOLL_MAX_LOCAL_RANKS);
	for (int rank = 0; local->size < parts->size && rank < parts->size;
	     rank++)
		if (records[rank].paths &&
		    !(records[rank].paths & BIT(ZCOLL_PATH_TCP)))
			return zcoll_error(
				-EOPNOTSUPP,
				"init: the job spans nodes, but ZCOLL_PATHS of rank %d on %s does not list tcp",
				rank, records[rank].contact.host);
	return 0;
}

static int exchange_records(struct zcoll_parts *parts,
			    struct zcoll_rendezvous *rendezvous,
			    const struct zcoll_settings *settings)
{
	struct zcoll_record *ours;
	int err;

	parts->records = calloc(parts->size, sizeof(*parts->records));
	err = parts->records ? zcoll_dock_open(&parts->dock) :
			       zcoll_no_memory();
	if (!err) {
		ours = &parts->records[parts->rank];
		zcoll_dock_describe(parts->dock, ours);
		ours->node = zcoll_this_node();
		ours->paths = settings->paths;
		err = zcoll_rendezvous_exchange(rendezvous, parts->records);
	}
	return err ? zcoll_error(err, "init: %s", zcoll_last_error()) : 0;
}

/* The other nodes must hear why this one cannot start. */
static void report(struct zcoll_parts *parts, int err)
{
	const struct timespec nap = to_timespec(NSEC_PER_MSEC);
	uint64_t deadline = now_ns() + ZCOLL_GRACE_NS;
	int stranger = 0;

	zcoll_set_error("%s (ranks counted within %s, the node of rank %d)",
			zcoll_last_error(),
			parts->records[parts->rank].contact.host, parts->rank);
	if (zcoll_dock_moor(parts->dock, parts->rank, parts->size,
			    parts->records))
		return;
	zcoll_dock_fail(parts->dock, err, zcoll_last_error());
	while (stranger < parts->size &&
	       parts->records[stranger].node ==
		       parts->records[parts->rank].node)
		stranger++;
	/* They ask in their first roll call, and one who knows tells the rest. */
	while (stranger < parts->size && now_ns() < deadline &&
	       !zcoll_dock_fate(parts->dock, stranger)) {
		zcoll_dock_attend(parts->dock, stranger);
		nanosleep(&nap, NULL);
	}
}

static int start_across(const struct zcoll_identity *identity,
			struct zcoll_rendezvous *rendezvous,
			const struct zcoll_settings *settings, const char *name,
			struct zcoll_comm **comm)
{
	struct zcoll_parts parts = { .rank = identity->rank,
				     .size = identity->size };
	struct zcoll_identity local;
	int err = exchange_records(&parts, rendezvous, settings) ?:
			  find_neighbours(&parts, &local);

	if (!err) {
		err = zcoll_node_start(&local, settings, name, &parts.node);
		if (err)
			report(&parts, err);
	}
	if (err) {
		zcoll_parts_free(&parts);
		return err;
	}
	err = zcoll_spread_adopt(&parts, comm);
	if (err && *comm) {
		zcoll_comm_destroy(*comm);
		*comm = NULL;
	}
	return err;
}

static int start_anywhere(const struct zcoll_identity *identity,
			  const struct zcoll_settings *settings,
			  uint64_t deadline, const char *name,
			  struct zcoll_comm **comm)
{
	struct zcoll_rendezvous *rendezvous;
	int err = zcoll_rendezvous_create(identity, deadline, &rendezvous);

	if (err)
		return err;
	err = -EREMOTE;
	if (identity->extent == ZCOLL_ANY_NODES)
		err = start_here(*identity, rendezvous, settings, name, comm);
	if (err == -ETIMEDOUT)
		zcoll_rendezvous_explain(rendezvous);
	if (err == -EREMOTE)
		err = start_across(identity, rendezvous, settings, name, comm);
	zcoll_rendezvous_destroy(rendezvous);
	return err;
}

int zcoll_comm_start(const struct zcoll_identity *identity,
		     const struct zcoll_settings *settings, const char *name,
		     struct zcoll_comm **comm)
{
	uint64_t deadline = time_add(now_ns(), settings->timeout_ns);
	struct zcoll_identity ours = *identity;
	int err = 0;

	if (ours.launched_apart)
		err = zcoll_courier_fetch(&ours, deadline);
	if (err)
		return zcoll_error(err, "init: %s", zcoll_last_error());
	if (ours.extent == ZCOLL_ONE_NODE)
		return start_here(ours, NULL, settings, name, comm);
	return start_anywhere(&ours, settings, deadline, name, comm);
}
