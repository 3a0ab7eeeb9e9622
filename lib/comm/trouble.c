// SPDX-License-Identifier: MIT
#include <inttypes.h>

#include "comm/spread.h"
#include "comm/trouble.h"
#include "node/recorder.h"
#include "rdma/fabric.h"

/* With @rail -1, of the rank as a whole. */
static const char *spell(const struct zcoll_comm *comm, int rank, int rail,
			 char text[ZCOLL_RANK_TEXT])
{
	const struct zcoll_contact *contact;
	char ip[ZCOLL_ADDRESS_TEXT];

	*text = '\0';
	zcoll_append(text, ZCOLL_RANK_TEXT, "rank %d", rank);
	if (!comm->spread)
		return text;
	contact = &comm->spread->records[rank].contact;
	zcoll_address_spell_ip(&contact->addresses[rail < 0 ? 0 : rail], ip);
	zcoll_append(text, ZCOLL_RANK_TEXT, " on %s (%s", contact->host, ip);
	if (rail >= 0)
		zcoll_append(text, ZCOLL_RANK_TEXT, ", rail %d", rail);
	zcoll_append(text, ZCOLL_RANK_TEXT, ")");
	return text;
}

const char *zcoll_spell_rank(const struct zcoll_comm *comm, int rank,
			     char text[ZCOLL_RANK_TEXT])
{
	return spell(comm, rank, -1, text);
}

const char *zcoll_spell_partner(const struct zcoll_comm *comm, int rank,
				int track, char text[ZCOLL_RANK_TEXT])
{
	int nr = zcoll_nr_rails(comm);

	if (nr == 1 || zcoll_local_rank(comm, rank) >= 0)
		return zcoll_spell_rank(comm, rank, text);
	return spell(comm, rank, comm->spread->rails[rank * nr + track], text);
}

void zcoll_spell_lateness(const struct zcoll_comm *comm, int rank,
			  uint64_t sequence, char *text, size_t size)
{
	uint64_t finished = load_relaxed(&comm->node->mine->sheet.finished);
	int local = zcoll_local_rank(comm, rank), cause;

	if (local >= 0) {
		zcoll_spell_progress(comm->node, local, rank, sequence, text,
				     size);
		return;
	}
	cause = zcoll_dock_dial_error(comm->spread->dock, rank);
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
		     comm->spread->records[rank].contact.host);
}

static int far_fate(struct zcoll_dock *dock, int rank)
{
	/* First, since the news of why may have come with it. */
	bool severed = zcoll_dock_severed(dock, rank, NULL);

	return zcoll_dock_fate(dock, rank) ?: severed ? -ENOLINK : 0;
}

int zcoll_fate(const struct zcoll_comm *comm, int rank)
{
	int local = zcoll_local_rank(comm, rank);
	bool alive;

	if (local < 0)
		return far_fate(comm->spread->dock, rank);
	/* In this order, since a rank may leave and then exit. */
	alive = zcoll_peer_alive(comm->node->members[local].peer);
	if (zcoll_node_left(comm->node, local))
		return -ESHUTDOWN;
	return alive ? 0 : -ECONNRESET;
}

int zcoll_find_dead(const struct zcoll_comm *comm, int *nr_left)
{
	for (int rank = 0; rank < comm->size; rank++) {
		int fate = zcoll_fate(comm, rank);

		/* One that went before we ever called it may have left. */
		if (fate && fate != -ESHUTDOWN && fate != -ECONNREFUSED)
			return rank;
		if (fate && nr_left)
			++*nr_left;
	}
	return -1;
}

static int heard(const struct zcoll_comm *comm, const char **message)
{
	return comm->spread ? zcoll_dock_heard(comm->spread->dock, message) : 0;
}

bool zcoll_any_failure(const struct zcoll_comm *comm)
{
	const char *message;

	return zcoll_node_find_failure(comm->node) >= 0 ||
	       heard(comm, &message);
}

int zcoll_adopt_failure(struct zcoll_comm *comm)
{
	const struct zcoll_caption unused = { .operation = "" };
	int local = zcoll_node_find_failure(comm->node);
	const char *message;
	int err;

	if (local >= 0)
		return zcoll_node_blame_in(comm->node, &unused, local);
	err = heard(comm, &message);
	return err ? zcoll_node_fail(comm->node, err, "%s", message) : 0;
}

static int blame_fabric(struct zcoll_comm *comm,
			const struct zcoll_caption *caption, int rank)
{
	char name[ZCOLL_RANK_TEXT];
	int rail = 0;
	int cause = zcoll_dock_severed(comm->spread->dock, rank, &rail);

	return zcoll_node_fail_in(
		comm->node, caption, -ECONNRESET,
		"the RDMA connection of rank %d to %s has failed: %s",
		comm->rank,
		spell(comm, rank, zcoll_nr_rails(comm) > 1 ? rail : -1, name),
		zcoll_fabric_explain(cause));
}

int zcoll_blame(struct zcoll_comm *comm, const struct zcoll_caption *caption,
		int rank)
{
	char name[ZCOLL_RANK_TEXT];
	int err = zcoll_adopt_failure(comm), fate, rail;

	if (err)
		return err;
	if (!comm->spread)
		return zcoll_node_blame_in(comm->node, caption, rank);
	fate = zcoll_fate(comm, rank);
	if (fate == -ENOLINK)
		return blame_fabric(comm, caption, rank);
	zcoll_spell_rank(comm, rank, name);
	if (fate == -ESHUTDOWN)
		return zcoll_node_fail_in(comm->node, caption, -ECONNRESET,
					  "%s has destroyed its communicator",
					  name);
	rail = zcoll_dock_lost_rail(comm->spread->dock, rank);
	if (rail >= 0 && zcoll_local_rank(comm, rank) < 0)
		return zcoll_node_fail_in(
			comm->node, caption, -ECONNRESET,
			"rank %d has lost a rail to %s: %s; ZCOLL_INTERFACES chooses the rails",
			comm->rank, spell(comm, rank, rail, name),
			strerror(-fate));
	if (fate == -ECONNRESET)
		return zcoll_node_fail_in(comm->node, caption, -ECONNRESET,
					  "%s died or exited", name);
	return zcoll_node_fail_in(comm->node, caption, -ECONNRESET,
				  "%s has gone, or rank %d cannot reach it: %s",
				  name, comm->rank, strerror(-fate));
}
