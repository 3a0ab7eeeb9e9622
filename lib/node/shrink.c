// SPDX-License-Identifier: MIT
/*
 * Who survives a failed node. Each survivor publishes the card of its next
 * block, and waits until every other rank has done so too, or has gone. That
 * gives all the same answer, with no leader, because a card is published before
 * any death. Only a deadline can make answers differ: so ranks adopt an answer
 * that is there already, and the new node's first round compares them.
 */
#include "node/round.h"
#include "node/waiter.h"

struct census {
	struct zcoll_waiter waiter;
	struct zcoll_rank_set gone;
};

static unsigned int stage_of(const struct zcoll_node *node, int rank)
{
	return load_acquire(&node->blocks[rank]->succession.stage);
}

static int count_heads(struct zcoll_waiter *waiter)
{
	struct census *census = container_of(waiter, struct census, waiter);
	const struct zcoll_node *node = waiter->node;
	struct zcoll_succession *mine = &node->mine->succession;
	struct zcoll_rank_set present = { 0 };
	bool probe = zcoll_waiter_probes(waiter), complete = true;

	for (int rank = 0; rank < node->size; rank++) {
		if (zcoll_node_left(node, rank) ||
		    (probe && !zcoll_peer_alive(node->members[rank].peer)))
			zcoll_rank_set_add(&census->gone, rank);
		if (stage_of(node, rank) == ZCOLL_DECIDED) {
			mine->survivors =
				node->blocks[rank]->succession.survivors;
			return 0;
		}
		if (stage_of(node, rank) != ZCOLL_ABSENT)
			zcoll_rank_set_add(&present, rank);
		else if (!zcoll_rank_set_has(&census->gone, rank))
			complete = false;
	}
	if (!complete && waiter->now < waiter->deadline)
		return ZCOLL_WAITING;
	mine->survivors = present;
	return 0;
}

static int seat_survivors(struct zcoll_node *old, struct zcoll_node *node)
{
	struct zcoll_succession *mine = &old->mine->succession;
	struct zcoll_seat seats[ZCOLL_MAX_LOCAL_RANKS];
	int size = 0;

	if (!zcoll_rank_set_has(&mine->survivors, old->rank))
		return zcoll_error(
			-ETIMEDOUT,
			"shrink: rank %d came too late, and the others went on without it",
			old->rank);
	for (int rank = 0; rank < old->size; rank++)
		if (zcoll_rank_set_has(&mine->survivors, rank))
			seats[size++] = (struct zcoll_seat){
				rank, old->blocks[rank]->succession.card
			};
	return zcoll_node_derive(node, old, seats, size);
}

int zcoll_node_shrink(struct zcoll_node *old,
		      const struct zcoll_settings *settings, const char *name,
		      struct zcoll_node **result)
{
	struct zcoll_succession *mine = &old->mine->succession;
	struct census census = { 0 };
	struct zcoll_node *node;
	int err;

	*result = NULL;
	if (mine->stage != ZCOLL_ABSENT)
		return zcoll_error(
			-EINVAL,
			"shrink: the communicator has been shrunk already");
	err = zcoll_node_create(settings, name, &node);
	if (err)
		return err;
	mine->card = node->card;
	store_release(&mine->stage, ZCOLL_PRESENT);
	zcoll_node_wake_all(old);

	zcoll_waiter_init(&census.waiter, old, count_heads,
			  settings->timeout_ns);
	census.waiter.next_probe = 0;
	zcoll_waiter_run(&census.waiter);
	store_release(&mine->stage, ZCOLL_DECIDED);
	zcoll_node_wake_all(old);

	err = seat_survivors(old, node);
	if (err && err != -ECONNRESET)
		zcoll_node_destroy(node);
	else
		*result = node;
	return err;
}
