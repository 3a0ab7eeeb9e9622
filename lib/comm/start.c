// SPDX-License-Identifier: MIT
/* Starts a job's first communicator, on one node or on several. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "boot/launcher/pmi_client.h"
#include "comm/activity.h"
#include "comm/multinode.h"
#include "transport/transport.h"

/* Puts the name of the call before this thread's message. */
static int fail(const struct zcoll_settings *settings, int err)
{
	return zcoll_error(err, "%s: %s", settings->made_by,
			   zcoll_last_error());
}

static bool found_tcp_bootstrap(void *bootstrap)
{
	return zcoll_tcp_bootstrap_found(bootstrap);
}

static int start_here(struct zcoll_identity identity,
		      struct zcoll_tcp_bootstrap *bootstrap,
		      const struct zcoll_settings *settings, const char *name,
		      struct zcoll_comm **comm)
{
	struct zcoll_node *node;
	int err;

	identity.uses_tcp = bootstrap ? found_tcp_bootstrap : NULL;
	identity.uses_tcp_arg = bootstrap;
	err = zcoll_node_start(&identity, settings, name, &node);
	if (err)
		return err;
	err = zcoll_transports_check(settings->paths);
	if (!err)
		return zcoll_comm_adopt(node, NULL, comm);
	zcoll_node_destroy(node);
	return fail(settings, err);
}

/* Finds our rank among those of our node, and names their Unix bootstrap. */
static int find_neighbours(const struct zcoll_parts *parts,
			   struct zcoll_identity *local)
{
	const struct zcoll_av *av = parts->av;

	*local = (struct zcoll_identity){ 0 };
	for (int rank = 0; rank < parts->size; rank++) {
		if (zcoll_av_record(av, rank)->node !=
		    zcoll_av_record(av, parts->rank)->node)
			continue;
		if (!local->size)
			snprintf(local->job, sizeof(local->job),
				 "the node of rank %d, %016" PRIx64, rank,
				 av->entries[rank].net_context);
		local->rank += rank < parts->rank;
		local->size++;
	}
	if (local->size > ZCOLL_MAX_LOCAL_RANKS)
		return zcoll_error(
			-EINVAL,
			"init: %d ranks are on this node, which holds at most %d",
			local->size, ZCOLL_MAX_LOCAL_RANKS);
	return 0;
}

/*
 * Every rank finds the same fault, but only the rank at fault has its @reason.
 */
static int check_remote_paths(const struct zcoll_parts *parts,
			      const struct zcoll_settings *settings,
			      const char *reason)
{
	int err;

	if (*reason)
		return zcoll_error(-EOPNOTSUPP, "%s: %s", settings->made_by,
				   reason);
	err = zcoll_transports_check_job(parts->av);
	return err ? fail(settings, err) : 0;
}

static int exchange_records(struct zcoll_parts *parts,
			    struct zcoll_tcp_bootstrap *bootstrap,
			    const struct zcoll_settings *settings)
{
	char reason[ZCOLL_MESSAGE_SIZE] = "";
	struct zcoll_record ours = { .node = zcoll_this_node(),
				     .paths = settings->paths };
	int err = zcoll_net_context_open(&parts->net_context);

	if (!err) {
		zcoll_net_context_describe(parts->net_context, &ours);
		if (zcoll_transports_open(settings->paths, &ours))
			snprintf(reason, sizeof(reason), "%s",
				 zcoll_last_error());
		err = zcoll_tcp_bootstrap_exchange(bootstrap, &ours,
						   &parts->av);
	}
	return err ? fail(settings, err) :
		     check_remote_paths(parts, settings, reason);
}

/* Tells the other nodes why this one cannot start. */
static void report(struct zcoll_parts *parts, int err)
{
	const struct timespec nap = to_timespec(NSEC_PER_MSEC);
	uint64_t deadline = awake_ns() + ZCOLL_GRACE_NS;
	int remote = 0;

	zcoll_set_error("%s (ranks counted within %s, the node of rank %d)",
			zcoll_last_error(),
			zcoll_av_record(parts->av, parts->rank)->net_addr.host,
			parts->rank);
	if (zcoll_net_context_bind(parts->net_context, parts->rank, parts->av))
		return;
	zcoll_net_context_fail(parts->net_context, err, zcoll_last_error());
	while (remote < parts->size &&
	       zcoll_av_record(parts->av, remote)->node ==
		       zcoll_av_record(parts->av, parts->rank)->node)
		remote++;
	/*
	 * They ask in their first agreement, and one that knows tells the rest.
	 */
	while (remote < parts->size && awake_ns() < deadline &&
	       !zcoll_net_context_peer_status(parts->net_context, remote)) {
		zcoll_net_context_subscribe(parts->net_context, remote);
		nanosleep(&nap, NULL);
	}
}

static int start_across(const struct zcoll_identity *identity,
			struct zcoll_tcp_bootstrap *bootstrap,
			const struct zcoll_settings *settings, const char *name,
			struct zcoll_comm **comm)
{
	struct zcoll_parts parts = { .rank = identity->rank,
				     .size = identity->size };
	struct zcoll_identity local;
	int err = exchange_records(&parts, bootstrap, settings) ?:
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
	err = zcoll_multinode_adopt(&parts, comm);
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
	struct zcoll_tcp_bootstrap *bootstrap;
	int err = zcoll_tcp_bootstrap_create(identity, deadline, &bootstrap);

	if (err)
		return err;
	err = -EREMOTE;
	if (identity->extent == ZCOLL_ANY_NODES)
		err = start_here(*identity, bootstrap, settings, name, comm);
	if (err == -ETIMEDOUT)
		zcoll_tcp_bootstrap_explain(bootstrap);
	if (err == -EREMOTE)
		err = start_across(identity, bootstrap, settings, name, comm);
	zcoll_tcp_bootstrap_destroy(bootstrap);
	return err;
}

static int start(const struct zcoll_identity *identity,
		 const struct zcoll_settings *settings, const char *name,
		 struct zcoll_comm **comm)
{
	uint64_t deadline = time_add(awake_ns(), settings->timeout_ns);
	struct zcoll_identity ours = *identity;
	int err = 0;

	if (ours.root_from_launcher)
		err = zcoll_pmi_fetch_id(&ours, deadline);
	if (err)
		return fail(settings, err);
	if (ours.extent == ZCOLL_ONE_NODE)
		return start_here(ours, NULL, settings, name, comm);
	return start_anywhere(&ours, settings, deadline, name, comm);
}

/* There is no communicator record yet, so tools see this wait as an activity. */
int zcoll_comm_start(const struct zcoll_identity *identity,
		     const struct zcoll_settings *settings, const char *name,
		     struct zcoll_comm **comm)
{
	bool described = zcoll_activity_is_set();
	char activity[32];
	int err;

	snprintf(activity, sizeof(activity), "zcoll_%s", settings->made_by);
	if (!described)
		zcoll_activity_set(activity);
	err = start(identity, settings, name, comm);
	if (!described)
		zcoll_activity_set(NULL);
	if (!err)
		zcoll_comm_publish(*comm, NULL);
	return err;
}
