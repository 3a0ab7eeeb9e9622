// SPDX-License-Identifier: MIT
/*
 * Agreement on the survivors of a failed node.
 *
 * Each survivor publishes the shm address of its next block. It waits until
 * every other rank has done so too or has gone, or until any rank's time is up.
 * It then announces that it is scanning, proposes the ranks that are present,
 * and takes those that are in every proposal.
 *
 * All ranks get the same answer, with no leader. A full fence follows each
 * change of stage. So a rank that we do not see scanning will propose at least
 * the ranks that we did, and will see our proposal. If we do see a rank
 * scanning, we wait for its proposal. Its answer can differ only if it stops
 * there for a whole timeout, and the new node's first round compares the
 * answers.
 */
#include "coll/node/setup.h"
#include "core/waiter.h"

struct shrink {
	struct zcoll_waiter waiter;
	struct zcoll_rank_set gone;
	struct zcoll_rank_set survivors;
};

static unsigned int stage_of(const struct zcoll_node *node, int rank)
{
	return load_acquire(&node->blocks[rank]->shrink_slot.stage);
}

/* zcoll_node_wake_all() provides the full fence. */
static void enter_stage(struct zcoll_node *node, unsigned int stage)
{
	store_release(&node->mine->shrink_slot.stage, stage);
	zcoll_node_wake_all(node);
}

/*
 * Whether a rank that has not gone is still in @stage, and there is time left.
 */
static bool awaits(struct shrink *shrink, unsigned int stage)
{
	const struct zcoll_node *node = shrink->waiter.node;
	bool probe = zcoll_waiter_probes(&shrink->waiter), any = false;

	for_each_peer(rank, node) {
		if (zcoll_node_left(node, rank) ||
		    (probe && !zcoll_peer_alive(node->members[rank].peer)))
			zcoll_rank_set_add(&shrink->gone, rank);
		any |= stage_of(node, rank) == stage &&
		       !zcoll_rank_set_has(&shrink->gone, rank);
	}
	return any && shrink->waiter.now < shrink->waiter.deadline;
}

static int await_ranks(struct zcoll_waiter *waiter)
{
	struct shrink *shrink = container_of(waiter, struct shrink, waiter);

	for_each_peer(rank, waiter->node) {
		if (stage_of(waiter->node, rank) >= ZCOLL_SCANNING)
			return 0;
	}
	return awaits(shrink, ZCOLL_ABSENT) ? ZCOLL_WAITING : 0;
}

static int await_proposals(struct zcoll_waiter *waiter)
{
	struct shrink *shrink = container_of(waiter, struct shrink, waiter);

	return awaits(shrink, ZCOLL_SCANNING) ? ZCOLL_WAITING : 0;
}

static void run_wait(struct shrink *shrink, struct zcoll_node *node,
		     int (*look)(struct zcoll_waiter *waiter),
		     uint64_t timeout_ns)
{
	zcoll_waiter_init(&shrink->waiter, node, look, timeout_ns);
	shrink->waiter.next_probe = 0;
	zcoll_waiter_run(&shrink->waiter);
}

static void agree(struct shrink *shrink, struct zcoll_node *node,
		  uint64_t timeout_ns)
{
	struct zcoll_rank_set *survivors = &shrink->survivors;

	enter_stage(node, ZCOLL_PRESENT);
	run_wait(shrink, node, await_ranks, timeout_ns);

	enter_stage(node, ZCOLL_SCANNING);
	for (int rank = 0; rank < node->size; rank++)
		if (stage_of(node, rank) != ZCOLL_ABSENT)
			zcoll_rank_set_add(survivors, rank);
	node->mine->shrink_slot.survivors = *survivors;
	enter_stage(node, ZCOLL_PROPOSED);
	run_wait(shrink, node, await_proposals, timeout_ns);

	for_each_peer(rank, node) {
		const struct zcoll_rank_set *theirs =
			&node->blocks[rank]->shrink_slot.survivors;

		if (stage_of(node, rank) != ZCOLL_PROPOSED)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(survivors->words); i++)
			survivors->words[i] &= theirs->words[i];
	}
}

int zcoll_node_survivors(struct zcoll_node *old,
			 const struct zcoll_shm_addr *shm_addr,
			 uint64_t timeout_ns, struct zcoll_rank_addr *survivors)
{
	struct shrink shrink = { 0 };
	int size = 0;

	if (old->mine->shrink_slot.stage != ZCOLL_ABSENT)
		return 0;
	old->mine->shrink_slot.shm_addr = *shm_addr;
	agree(&shrink, old, timeout_ns);
	if (!zcoll_rank_set_has(&shrink.survivors, old->rank))
		return 0;
	for (int rank = 0; rank < old->size; rank++)
		if (zcoll_rank_set_has(&shrink.survivors, rank))
			survivors[size++] = (struct zcoll_rank_addr){
				rank, old->blocks[rank]->shrink_slot.shm_addr, 0
			};
	return size;
}
