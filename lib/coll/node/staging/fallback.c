// SPDX-License-Identifier: MIT
/* Makes and serves fallback requests; see fallback.h. */
#include "coll/node/staging/fallback.h"
#include "coll/node/round.h"

static uint64_t answer_to(int rank, uint32_t serial)
{
	return (uint64_t)rank << 32 | serial;
}

static bool has_answered(const struct zcoll_node *node, int rank)
{
	const struct zcoll_fallback_request *fallback =
		&node->mine->state.fallback;

	return rank != fallback->owner ||
	       load_acquire(&node->blocks[rank]->state.answered) ==
		       answer_to(node->rank, fallback->serial);
}

int zcoll_fallback_read(struct zcoll_node *node, int owner,
			enum zcoll_side side, size_t offset,
			const struct zcoll_buf *to, size_t to_offset,
			size_t len)
{
	struct zcoll_fallback_request *fallback = &node->mine->state.fallback;

	for (size_t done = 0; done < len; done += fallback->len) {
		int err;

		/*
		 * This release pairs with the acquire of @owner in
		 * has_request().
		 */
		store_release(&fallback->owner, owner);
		fallback->side = side;
		fallback->offset = offset + done;
		fallback->len = min_size(len - done, ZCOLL_ANSWER_BYTES);
		store_release(&fallback->serial, fallback->serial + 1);
		zcoll_node_wake(node, owner);

		err = zcoll_node_wait(node, has_answered) ?:
			      zcoll_staging_find(node, owner);
		if (err)
			return err;
		zcoll_buf_write(to, to_offset + done,
				node->members[owner].staging, fallback->len,
				NULL);
		store_release(&fallback->serial, fallback->serial + 1);
		zcoll_node_wake(node, owner);
	}
	zcoll_node_count(node, owner, ZCOLL_PATH_SHM, len);
	return 0;
}

/*
 * A request to us cannot change until we answer it, but a request to another
 * rank can. So the serial is read again after the owner.
 */
static bool has_request(const struct zcoll_node *node,
			const struct zcoll_fallback_request *fallback,
			uint32_t *serial)
{
	*serial = load_acquire(&fallback->serial);
	return (*serial & 1) && load_acquire(&fallback->owner) == node->rank &&
	       load_relaxed(&fallback->serial) == *serial;
}

void zcoll_fallback_serve(struct zcoll_node *node)
{
	struct zcoll_block *mine = node->mine;
	uint64_t last = mine->state.answered;
	uint32_t serial;

	if (!node->exports[ZCOLL_SIDE_IN].buf &&
	    !node->exports[ZCOLL_SIDE_OUT].buf)
		return;
	if (last &&
	    load_acquire(&node->blocks[last >> 32]->state.fallback.serial) ==
		    (uint32_t)last)
		return;
	for_each_peer(rank, node) {
		const struct zcoll_fallback_request *fallback =
			&node->blocks[rank]->state.fallback;

		if (!has_request(node, fallback, &serial))
			continue;
		zcoll_buf_read(node->exports[fallback->side].buf,
			       fallback->offset, node->staging.memory,
			       fallback->len);
		store_release(&mine->state.answered, answer_to(rank, serial));
		zcoll_node_wake(node, rank);
		return;
	}
}
