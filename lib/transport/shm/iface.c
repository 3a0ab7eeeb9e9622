// SPDX-License-Identifier: MIT
/* Packets over shared memory. */
#include <stdlib.h>

#include "base/error.h"
#include "transport/shm/endpoint.h"

/* Rings shrink as ranks grow, so that all of a rank's take about this much. */
#define ALL_RINGS MIB
#define MAX_RING (256 * KIB)
#define MIN_RING (16 * KIB)
#define RINGS_IN_WINDOW 4

_Static_assert(MIN_RING / 4 >= ZCOLL_EAGER_BYTES, "a packet holds that");

/* Pairs with the load in follow(). 0 is an address too, hence the 1. */
static void publish(uint64_t *word, const void *memory)
{
	uint64_t address;

	zcoll_arena_find(memory, 0, &address);
	store_release(word, address + 1);
}

static int follow(struct zcoll_spoke *spoke, const uint64_t *word,
		  const void **memory)
{
	uint64_t published = load_acquire(word);

	if (!published)
		return -EAGAIN;
	*memory = zcoll_peer_at(spoke->neighbour.peer, published - 1);
	if (!*memory)
		return zcoll_errno(
			"rank %d cannot map the shared memory of rank %d",
			spoke->hub->setup.rank, spoke->rank);
	return 0;
}

int zcoll_spoke_find(struct zcoll_spoke *spoke)
{
	const void *directory = spoke->theirs;
	int err = directory ? 0 :
			      follow(spoke, spoke->neighbour.iface_addr,
				     &directory);

	spoke->theirs = directory;
	return err;
}

static struct zcoll_port *our_port(const struct zcoll_spoke *spoke)
{
	return &spoke->hub->mine->ports[spoke->rank];
}

static const struct zcoll_port *their_port(const struct zcoll_spoke *spoke)
{
	return &spoke->theirs->ports[spoke->hub->setup.rank];
}

static int make_ring(struct zcoll_spoke *spoke)
{
	void *memory;
	int err;

	if (likely(spoke->out.start))
		return 0;
	err = zcoll_arena_alloc(zcoll_ring_bytes(spoke->out.size), &memory);
	if (err)
		return zcoll_error(err, "rank %d cannot send to rank %d: %s",
				   spoke->hub->setup.rank, spoke->rank,
				   zcoll_last_error());
	zcoll_ring_format(&spoke->out, memory);
	publish(&our_port(spoke)->ring, memory);
	return 0;
}

static int find_ring(struct zcoll_spoke *spoke)
{
	const void *memory = NULL;
	int err;

	if (likely(spoke->in.start))
		return 0;
	err = zcoll_spoke_find(spoke) ?:
		      follow(spoke, &their_port(spoke)->ring, &memory);
	spoke->in.start = (char *)memory;
	return err;
}

static int find_room(struct zcoll_spoke *spoke, size_t payload)
{
	int err;

	if (likely(zcoll_ring_has_room(&spoke->out, spoke->tail, payload)))
		return 0;
	err = zcoll_spoke_find(spoke);
	if (err)
		return err;
	/* Pairs with spoke_pop(): the peer has read what we will overwrite. */
	spoke->tail = load_acquire(&their_port(spoke)->tail);
	return zcoll_ring_has_room(&spoke->out, spoke->tail, payload) ? 0 :
									-EAGAIN;
}

static int spoke_put(struct zcoll_link *link, const struct zcoll_packet *packet,
		     const struct zcoll_buf *buf, size_t offset)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);
	int err = make_ring(spoke) ?: find_room(spoke, packet->bytes);

	if (err)
		return err;
	zcoll_ring_put(&spoke->out, packet, buf, offset);
	spoke->news = true;
	return 0;
}

static int spoke_peek(struct zcoll_link *link,
		      const struct zcoll_packet **packet, const void **payload)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);
	int err = find_ring(spoke);

	if (err)
		return err;
	*packet = zcoll_ring_peek(&spoke->in, payload);
	return *packet ? 0 : -EAGAIN;
}

static void spoke_pop(struct zcoll_link *link)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);

	zcoll_ring_pop(&spoke->in);
	/* Pairs with the load in find_room(). */
	store_release(&our_port(spoke)->tail, spoke->in.position);
	spoke->news = true;
}

static void spoke_flush(struct zcoll_link *link)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);

	/* Nobody waits for this, and it guards no memory. */
	store_relaxed(&our_port(spoke)->freed, link->freed);
	if (!spoke->news)
		return;
	spoke->news = false;
	/* Pairs with zcoll_wakeup_arm(), which follows a sleeper's count. */
	fence_full();
	if (load_relaxed(spoke->neighbour.sleepers))
		zcoll_wakeup_ring(&spoke->neighbour.peer->arena->head->wakeup);
}

static uint64_t spoke_credit(struct zcoll_link *link)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);

	if (zcoll_spoke_find(spoke))
		return 0;
	return load_relaxed(&their_port(spoke)->freed);
}

static int spoke_prepare(struct zcoll_link *link)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);
	int err = make_ring(spoke) ?: zcoll_loans_prepare(spoke->hub);

	if (!err)
		zcoll_ring_touch(&spoke->out, true);
	return err;
}

static int spoke_connect(struct zcoll_link *link)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);
	int err = find_ring(spoke);

	if (!err)
		zcoll_ring_touch(&spoke->in, false);
	return err == -EAGAIN ? 0 : err;
}

static const struct zcoll_link_ops spoke_ops = {
	.put = spoke_put,
	.peek = spoke_peek,
	.pop = spoke_pop,
	.flush = spoke_flush,
	.credit = spoke_credit,
	.lend = zcoll_loan_lend,
	.reclaim = zcoll_loan_reclaim,
	.fetch = zcoll_loan_fetch,
	.withdraw = zcoll_loan_withdraw,
	.prepare = spoke_prepare,
	.connect = spoke_connect,
};

static size_t ring_size(int ranks)
{
	size_t size = MAX_RING;

	while (size > MIN_RING && size * ranks > ALL_RINGS)
		size /= 2;
	return size;
}

int zcoll_hub_create(const struct zcoll_p2p_setup *setup, uint64_t *bytes,
		     struct zcoll_hub **result)
{
	size_t directory_bytes = sizeof(struct zcoll_directory) +
				 setup->size * sizeof(struct zcoll_port);
	struct zcoll_hub *hub =
		calloc(1, sizeof(*hub) + setup->size * sizeof(*hub->spokes));
	size_t ring = ring_size(setup->size);
	void *directory;
	int err;

	if (!hub)
		return zcoll_no_memory();
	err = zcoll_arena_alloc(directory_bytes, &directory);
	if (err) {
		free(hub);
		return err;
	}
	hub->setup = *setup;
	hub->setup.neighbours = NULL;
	hub->mine = memset(directory, 0, directory_bytes);
	for (int rank = 0; rank < setup->size; rank++) {
		struct zcoll_spoke *spoke = &hub->spokes[rank];

		spoke->link = (struct zcoll_link){
			.ops = &spoke_ops,
			.max_payload = zcoll_ring_max_payload(ring),
			.window = RINGS_IN_WINDOW * ring,
			.path = ZCOLL_PATH_SHM,
			.bytes = rank == setup->rank ? hub->own_bytes : bytes,
		};
		spoke->hub = hub;
		spoke->rank = rank;
		spoke->neighbour = setup->neighbours[rank];
		spoke->dma_batch.domain = setup->domain;
		spoke->out.size = ring;
		spoke->in.size = ring;
	}
	publish(setup->neighbours[setup->rank].iface_addr, directory);
	*result = hub;
	return 0;
}

struct zcoll_link *zcoll_hub_link(struct zcoll_hub *hub, int rank)
{
	return &hub->spokes[rank].link;
}

void zcoll_hub_close(struct zcoll_hub *hub)
{
	for (int rank = 0; rank < hub->setup.size; rank++)
		zcoll_dma_batch_destroy(&hub->spokes[rank].dma_batch);
	free(hub->bounce);
	hub->bounce = NULL;
}

void zcoll_hub_release(struct zcoll_hub *hub, bool with_arena)
{
	zcoll_loans_release(hub, with_arena);
	if (!with_arena) {
		for (int rank = 0; rank < hub->setup.size; rank++)
			if (hub->spokes[rank].out.start)
				zcoll_arena_free(hub->spokes[rank].out.start);
		zcoll_arena_free(hub->mine);
	}
	free(hub);
}
