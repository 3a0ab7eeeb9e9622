// SPDX-License-Identifier: MIT
#include "node/plea.h"
#include "node/round.h"

static uint64_t answer_to(int rank, uint32_t serial)
{
	return (uint64_t)rank << 32 | serial;
}

static bool has_answered(const struct zcoll_node *node, int rank)
{
	const struct zcoll_plea *plea = &node->mine->state.plea;

	return rank != plea->owner ||
	       load_acquire(&node->blocks[rank]->state.answered) ==
		       answer_to(node->rank, plea->serial);
}

int zcoll_plea_read(struct zcoll_node *node, int owner, enum zcoll_side side,
		    size_t offset, const struct zcoll_buf *to, size_t to_offset,
		    size_t len)
{
	struct zcoll_plea *plea = &node->mine->state.plea;

	for (size_t done = 0; done < len; done += plea->len) {
		int err;

		/* A release store, for the second look in is_pleading(). */
		store_release(&plea->owner, owner);
		plea->side = side;
		plea->offset = offset + done;
		plea->len = min_size(len - done, ZCOLL_ANSWER_BYTES);
		store_release(&plea->serial, plea->serial + 1);
		zcoll_node_wake(node, owner);

		err = zcoll_node_wait(node, has_answered) ?:
			      zcoll_staging_find(node, owner);
		if (err)
			return err;
		zcoll_buf_write(to, to_offset + done,
				node->members[owner].staging, plea->len, NULL);
		store_release(&plea->serial, plea->serial + 1);
		zcoll_node_wake(node, owner);
	}
	zcoll_tally(&node->bytes[ZCOLL_PATH_SHM], len);
	return 0;
}

/* A plea to us cannot change until we answer; one to another rank can. */
static bool is_pleading(const struct zcoll_node *node,
			const struct zcoll_plea *plea, uint32_t *serial)
{
	*serial = load_acquire(&plea->serial);
	return (*serial & 1) && load_acquire(&plea->owner) == node->rank &&
	       load_relaxed(&plea->serial) == *serial;
}

void zcoll_plea_serve(struct zcoll_node *node)
{
	struct zcoll_block *mine = node->mine;
	uint64_t last = mine->state.answered;
	uint32_t serial;

	if (!node->offers[ZCOLL_SIDE_IN].buf &&
	    !node->offers[ZCOLL_SIDE_OUT].buf)
		return;
	if (last &&
	    load_acquire(&node->blocks[last >> 32]->state.plea.serial) ==
		    (uint32_t)last)
		return;
	for_each_peer(rank, node) {
		const struct zcoll_plea *plea = &node->blocks[rank]->state.plea;

		if (!is_pleading(node, plea, &serial))
			continue;
		zcoll_buf_read(node->offers[plea->side].buf, plea->offset,
			       node->staging.memory, plea->len);
		store_release(&mine->state.answered, answer_to(rank, serial));
		zcoll_node_wake(node, rank);
		return;
	}
}
