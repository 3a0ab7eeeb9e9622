// SPDX-License-Identifier: MIT
/*
 * Who survives a failed node. Each survivor publishes the card of its next block,
 * and waits until every other rank has done so too or has gone, or until any
 * rank's time is up. It then says that it is scanning, proposes the ranks that are
 * present, and takes those that are in every proposal.
 *
 * All get the same answer, with no leader. A full fence follows each change of
 * stage, so a rank that we do not see scanning will propose at least the ranks that
 * we did, and will see our proposal. We wait for that of a rank which we do see
 * scanning. Only if it stops there for a whole timeout can its answer differ, and
 * the new node's first round compares the answers.
 */
#include "coll/node/setup.h"
#include "core/waiter.h"

struct census {
	struct zcoll_waiter waiter;
	struct zcoll_rank_set gone;
	struct zcoll_rank_set survivors;
};

static unsigned int stage_of(const struct zcoll_node *node, int rank)
{
	return load_acquire(&node->blocks[rank]->shrink_slot.stage);
}

/* Waking has the fence. */
static void enter_stage(struct zcoll_node *node, unsigned int stage)
{
	store_release(&node->mine->shrink_slot.stage, stage);
	zcoll_node_wake_all(node);
}

/* Whether any rank that has not gone is in @stage, and we may wait for it. */
static bool awaits(struct census *census, unsigned int stage)
{
	const struct zcoll_node *node = census->waiter.node;
	bool probe = zcoll_waiter_probes(&census->waiter), any = false;

	for_each_peer(rank, node) {
		if (zcoll_node_left(node, rank) ||
		    (probe && !zcoll_peer_alive(node->members[rank].peer)))
			zcoll_rank_set_add(&census->gone, rank);
		any |= stage_of(node, rank) == stage &&
		       !zcoll_rank_set_has(&census->gone, rank);
	}
	return any && census->waiter.now < census->waiter.deadline;
}

static int await_ranks(struct zcoll_waiter *waiter)
{
	struct census *census = container_of(waiter, struct census, waiter);

	for_each_peer(rank, waiter->node) {
		if (stage_of(waiter->node, rank) >= ZCOLL_SCANNING)
			return 0;
	}
	return awaits(census, ZCOLL_ABSENT) ? ZCOLL_WAITING : 0;
}

static int await_proposals(struct zcoll_waiter *waiter)
{
	struct census *census = container_of(waiter, struct census, waiter);

	return awaits(census, ZCOLL_SCANNING) ? ZCOLL_WAITING : 0;
}

static void run_wait(struct census *census, struct zcoll_node *node,
		     int (*look)(struct zcoll_waiter *waiter),
		     uint64_t timeout_ns)
{
	zcoll_waiter_init(&census->waiter, node, look, timeout_ns);
	census->waiter.next_probe = 0;
	zcoll_waiter_run(&census->waiter);
}

static void take_census(struct census *census, struct zcoll_node *node,
			uint64_t timeout_ns)
{
	struct zcoll_rank_set *survivors = &census->survivors;

	enter_stage(node, ZCOLL_PRESENT);
	run_wait(census, node, await_ranks, timeout_ns);

	enter_stage(node, ZCOLL_SCANNING);
	for (int rank = 0; rank < node->size; rank++)
		if (stage_of(node, rank) != ZCOLL_ABSENT)
			zcoll_rank_set_add(survivors, rank);
	node->mine->shrink_slot.survivors = *survivors;
	enter_stage(node, ZCOLL_PROPOSED);
	run_wait(census, node, await_proposals, timeout_ns);

	for_each_peer(rank, node) {
		const struct zcoll_rank_set *theirs =
			&node->blocks[rank]->shrink_slot.survivors;

		if (stage_of(node, rank) != ZCOLL_PROPOSED)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(survivors->words); i++)
			survivors->words[i] &= theirs->words[i];
	}
}

int zcoll_too_late(int rank)
{
	return zcoll_error(
		-ETIMEDOUT,
		"shrink: rank %d came too late, and the others went on without it",
		rank);
}

static int seat_survivors(struct zcoll_node *old, struct zcoll_node *node,
			  const struct zcoll_rank_set *survivors)
{
	struct zcoll_member_addr member_addrs[ZCOLL_MAX_LOCAL_RANKS];
	int size = 0;

	for (int rank = 0; rank < old->size; rank++)
		if (zcoll_rank_set_has(survivors, rank))
			member_addrs[size++] = (struct zcoll_member_addr){
				rank, old->blocks[rank]->shrink_slot.shm_addr
			};
	return zcoll_node_derive(node, old, member_addrs, size);
}

int zcoll_node_shrink(struct zcoll_node *old,
		      const struct zcoll_settings *settings, const char *name,
		      struct zcoll_node **result)
{
	struct census census = { 0 };
	struct zcoll_node *node;
	int err;

	*result = NULL;
	if (old->mine->shrink_slot.stage != ZCOLL_ABSENT)
		return zcoll_too_late(old->rank);
	err = zcoll_node_create(settings, name, &node);
	if (err)
		return err;
	old->mine->shrink_slot.shm_addr = node->shm_addr;
	take_census(&census, old, settings->timeout_ns);
	if (!zcoll_rank_set_has(&census.survivors, old->rank)) {
		zcoll_node_destroy(node);
		return zcoll_too_late(old->rank);
	}
	err = seat_survivors(old, node, &census.survivors);
	if (err && !zcoll_is_absence(err))
		zcoll_node_destroy(node);
	else
		*result = node;
	return err;
}
