// SPDX-License-Identifier: MIT
/* Finds out what has happened to a rank, and words the error for it. */
#include <inttypes.h>

#include "p2p/peer_status.h"
#include "core/recorder.h"
#include "transport/net/context.h"

/* If @rail is -1, the text names no rail. */
static const char *format(const struct zcoll_comm *comm, int rank, int rail,
			  char text[ZCOLL_RANK_TEXT])
{
	const struct zcoll_net_addr *net_addr;
	char ip[ZCOLL_ADDRESS_TEXT];

	*text = '\0';
	zcoll_append(text, ZCOLL_RANK_TEXT, "rank %d", rank);
	if (!comm->multinode)
		return text;
	net_addr = &zcoll_av_record(comm->multinode->av, rank)->net_addr;
	zcoll_address_format_ip(&net_addr->addresses[rail < 0 ? 0 : rail], ip);
	zcoll_append(text, ZCOLL_RANK_TEXT, " on %s (%s", net_addr->host, ip);
	if (rail >= 0)
		zcoll_append(text, ZCOLL_RANK_TEXT, ", rail %d", rail);
	zcoll_append(text, ZCOLL_RANK_TEXT, ")");
	return text;
}

const char *zcoll_format_rank(const struct zcoll_comm *comm, int rank,
			      char text[ZCOLL_RANK_TEXT])
{
	return format(comm, rank, -1, text);
}

const char *zcoll_format_rank_rail(const struct zcoll_comm *comm, int rank,
				   int rail_index, char text[ZCOLL_RANK_TEXT])
{
	int nr = zcoll_nr_rails(comm);

	if (nr == 1 || zcoll_local_rank(comm, rank) >= 0)
		return zcoll_format_rank(comm, rank, text);
	return format(comm, rank,
		      comm->multinode->rails[rank * nr + rail_index], text);
}

void zcoll_format_lateness(const struct zcoll_comm *comm, int rank,
			   uint64_t sequence, char *text, size_t size)
{
	uint64_t finished =
		load_relaxed(&comm->node->mine->comm_record.finished);
	int local = zcoll_local_rank(comm, rank), cause;

	if (local >= 0) {
		zcoll_format_progress(comm->node, local, rank, sequence, text,
				      size);
		return;
	}
	cause = zcoll_net_context_connect_error(comm->multinode->net_context,
						rank);
	if (cause) {
		zcoll_append(text, size, "; rank %d cannot connect to it: %s",
			     comm->rank, strerror(cause));
		return;
	}
	/* No rank finishes a collective before all have entered it. */
	if (finished)
		zcoll_append(text, size,
			     "; rank %d was last known to enter #%" PRIu64,
			     rank, finished);
	zcoll_append(text, size, "; 'zcoll why' on %s sees more",
		     zcoll_av_record(comm->multinode->av, rank)->net_addr.host);
}

static int remote_status(struct zcoll_net_context *net_context, int rank)
{
	/* Read this first, since the cause may have arrived along with it. */
	bool severed =
		zcoll_net_context_transport_error(net_context, rank).cause;

	return zcoll_net_context_peer_status(net_context, rank) ?:
		       severed					? -ENOLINK :
								  0;
}

int zcoll_peer_status(const struct zcoll_comm *comm, int rank)
{
	int local = zcoll_local_rank(comm, rank);
	bool alive;

	if (local < 0)
		return remote_status(comm->multinode->net_context, rank);
	/* Check in this order, since a rank may leave and then exit. */
	alive = zcoll_peer_alive(comm->node->members[local].peer);
	if (zcoll_node_left(comm->node, local))
		return -ESHUTDOWN;
	return alive ? 0 : -ECONNRESET;
}

int zcoll_find_dead(const struct zcoll_comm *comm, int *nr_left)
{
	for (int rank = 0; rank < comm->size; rank++) {
		int status = zcoll_peer_status(comm, rank);

		/*
		 * A rank that refuses our first connection may have left
		 * normally.
		 */
		if (status && status != -ESHUTDOWN && status != -ECONNREFUSED)
			return rank;
		if (status && nr_left)
			++*nr_left;
	}
	return -1;
}

static int remote_failure(const struct zcoll_comm *comm, const char **message)
{
	return comm->multinode ?
		       zcoll_net_context_peer_failure(
			       comm->multinode->net_context, message) :
		       0;
}

bool zcoll_any_failure(const struct zcoll_comm *comm)
{
	const char *message;

	return zcoll_node_find_failure(comm->node) >= 0 ||
	       remote_failure(comm, &message);
}

int zcoll_adopt_failure(struct zcoll_comm *comm)
{
	const struct zcoll_op_name unused = { .operation = "" };
	int local = zcoll_node_find_failure(comm->node);
	const char *message;
	int err;

	if (local >= 0)
		return zcoll_node_fail_for_peer_in(comm->node, &unused, local);
	err = remote_failure(comm, &message);
	return err ? zcoll_node_fail(comm->node, err, "%s", message) : 0;
}

static int fail_for_transport(struct zcoll_comm *comm,
			      const struct zcoll_op_name *op_name, int rank)
{
	const struct zcoll_transport_error error =
		zcoll_net_context_transport_error(comm->multinode->net_context,
						  rank);
	char name[ZCOLL_RANK_TEXT];

	return zcoll_node_fail_in(
		comm->node, op_name, -ECONNRESET,
		"the %s connection of rank %d to %s has failed: %s",
		error.transport, comm->rank,
		format(comm, rank, zcoll_nr_rails(comm) > 1 ? error.rail : -1,
		       name),
		error.text);
}

int zcoll_fail_for_peer(struct zcoll_comm *comm,
			const struct zcoll_op_name *op_name, int rank)
{
	char name[ZCOLL_RANK_TEXT];
	int err = zcoll_adopt_failure(comm), status, rail;

	if (err)
		return err;
	if (!comm->multinode)
		return zcoll_node_fail_for_peer_in(comm->node, op_name, rank);
	status = zcoll_peer_status(comm, rank);
	if (status == -ENOLINK)
		return fail_for_transport(comm, op_name, rank);
	zcoll_format_rank(comm, rank, name);
	if (status == -ESHUTDOWN)
		return zcoll_node_fail_in(comm->node, op_name, -ECONNRESET,
					  "%s has destroyed its communicator",
					  name);
	rail = zcoll_net_context_lost_rail(comm->multinode->net_context, rank);
	if (rail >= 0 && zcoll_local_rank(comm, rank) < 0)
		return zcoll_node_fail_in(
			comm->node, op_name, -ECONNRESET,
			"rank %d has lost a rail to %s: %s; ZCOLL_INTERFACES chooses the rails",
			comm->rank, format(comm, rank, rail, name),
			strerror(-status));
	if (status == -ECONNRESET)
		return zcoll_node_fail_in(comm->node, op_name, -ECONNRESET,
					  "%s died or exited", name);
	return zcoll_node_fail_in(comm->node, op_name, -ECONNRESET,
				  "%s has gone, or rank %d cannot reach it: %s",
				  name, comm->rank, strerror(-status));
}
