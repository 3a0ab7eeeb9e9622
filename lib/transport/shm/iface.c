// SPDX-License-Identifier: MIT
/* The shared-memory transport's table, its interface, and packets over rings. */
#include <stdlib.h>

#include "base/error.h"
#include "transport/shm/endpoint.h"

/* Rings get smaller as the node gets more ranks, to total about this much. */
#define ALL_RINGS MIB
#define MAX_RING (256 * KIB)
#define MIN_RING (16 * KIB)
#define RINGS_IN_WINDOW 4
/*
 * A rank with one peer gives it all. A line is faster to write again once it has left
 * the reader's cache. The ring is touched when it is made, or its first lap of page
 * faults would mislead p2p/choice.h.
 */
#define PAIR_RING ALL_RINGS
/* Enough to keep a sender busy until a prompt CTS arrives. */
#define PAIR_AHEAD (128 * KIB)

_Static_assert(MIN_RING / 4 >= ZCOLL_EAGER_BYTES,
	       "a packet must hold ZCOLL_EAGER_BYTES");

/* Pairs with the load in map_published(). Adds 1, since 0 is a valid address. */
static void publish(uint64_t *word, const void *memory)
{
	uint64_t address;

	zcoll_arena_find(memory, 0, &address);
	store_release(word, address + 1);
}

static int map_published(struct zcoll_shm_ep *shm, const uint64_t *word,
			 const void **memory)
{
	uint64_t published = load_acquire(word);

	if (!published)
		return -EAGAIN;
	*memory = zcoll_peer_at(shm->local_peer.peer, published - 1);
	if (!*memory)
		return zcoll_errno(
			"rank %d cannot map the shared memory of rank %d",
			shm->iface->setup.rank, shm->rank);
	return 0;
}

int zcoll_shm_find_directory(struct zcoll_shm_ep *shm)
{
	const void *directory = shm->theirs;
	int err = directory ? 0 :
			      map_published(shm, shm->local_peer.iface_addr,
					    &directory);

	shm->theirs = directory;
	return err;
}

static struct zcoll_shm_port *our_port(const struct zcoll_shm_ep *shm)
{
	return &shm->iface->mine->ports[shm->rank];
}

static const struct zcoll_shm_port *their_port(const struct zcoll_shm_ep *shm)
{
	return &shm->theirs->ports[shm->iface->setup.rank];
}

static int make_ring(struct zcoll_shm_ep *shm)
{
	void *memory;
	int err;

	if (likely(shm->out.start))
		return 0;
	err = zcoll_arena_alloc(zcoll_ring_bytes(shm->out.size), &memory);
	if (err)
		return zcoll_error(err, "rank %d cannot send to rank %d: %s",
				   shm->iface->setup.rank, shm->rank,
				   zcoll_last_error());
	zcoll_ring_format(&shm->out, memory);
	if (shm->out.size == PAIR_RING)
		zcoll_ring_touch(&shm->out, true);
	publish(&our_port(shm)->ring, memory);
	return 0;
}

static int find_ring(struct zcoll_shm_ep *shm)
{
	const void *memory = NULL;
	int err;

	if (likely(shm->in.start))
		return 0;
	err = zcoll_shm_find_directory(shm) ?:
		      map_published(shm, &their_port(shm)->ring, &memory);
	shm->in.start = (char *)memory;
	if (memory && shm->in.size == PAIR_RING)
		zcoll_ring_touch(&shm->in, false);
	return err;
}

static int find_room(struct zcoll_shm_ep *shm, size_t payload)
{
	int err;

	if (likely(zcoll_ring_has_room(&shm->out, shm->tail, payload)))
		return 0;
	err = zcoll_shm_find_directory(shm);
	if (err)
		return err;
	/* Pairs with shm_pop(): the peer has read what we will overwrite. */
	shm->tail = load_acquire(&their_port(shm)->tail);
	return zcoll_ring_has_room(&shm->out, shm->tail, payload) ? 0 : -EAGAIN;
}

static int shm_send(struct zcoll_ep *ep, const struct zcoll_packet *packet,
		    const struct zcoll_buf *buf, size_t offset)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);
	int err = make_ring(shm) ?: find_room(shm, packet->bytes);

	if (err)
		return err;
	zcoll_ring_put(&shm->out, packet, buf, offset,
		       packet->flags & ZCOLL_PACKET_UNCACHED ?
			       shm->iface->setup.stream :
			       NULL);
	if (packet->bytes <= ZCOLL_EAGER_BYTES)
		zcoll_ring_prefetch(&shm->out, packet->bytes);
	shm->must_wake = true;
	return 0;
}

static int shm_peek(struct zcoll_ep *ep, const struct zcoll_packet **packet,
		    const void **payload)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);
	int err = find_ring(shm);

	if (err)
		return err;
	*packet = zcoll_ring_peek(&shm->in, payload);
	return *packet ? 0 : -EAGAIN;
}

static void shm_pop(struct zcoll_ep *ep)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);

	zcoll_ring_pop(&shm->in);
	/* Pairs with the load in find_room(). */
	store_release(&our_port(shm)->tail, shm->in.position);
	shm->must_wake = true;
}

static void shm_flush(struct zcoll_ep *ep)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);

	/* Relaxed, because nobody waits for this value and it guards no memory. */
	store_relaxed(&our_port(shm)->freed, ep->freed);
	if (!shm->must_wake)
		return;
	shm->must_wake = false;
	/*
	 * Pairs with zcoll_wakeup_arm(), which a rank calls after counting
	 * itself as a sleeper.
	 */
	fence_full();
	if (load_relaxed(shm->local_peer.sleepers))
		zcoll_wakeup_wake(&shm->local_peer.peer->arena->head->wakeup);
}

static uint64_t shm_credit(struct zcoll_ep *ep)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);

	if (zcoll_shm_find_directory(shm))
		return 0;
	return load_relaxed(&their_port(shm)->freed);
}

static int shm_prepare(struct zcoll_ep *ep)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);
	int err = make_ring(shm) ?: zcoll_shm_rndv_prepare(shm->iface);

	if (!err)
		zcoll_ring_touch(&shm->out, true);
	return err;
}

static int shm_connect(struct zcoll_ep *ep)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);
	int err = find_ring(shm);

	if (!err)
		zcoll_ring_touch(&shm->in, false);
	return err == -EAGAIN ? 0 : err;
}

static size_t ring_size(int ranks)
{
	size_t size = MAX_RING;

	while (size > MIN_RING && size * ranks > ALL_RINGS)
		size /= 2;
	return size;
}

static int local_size(const struct zcoll_transport_setup *setup)
{
	int size = 0;

	for (int rank = 0; rank < setup->size; rank++)
		size += zcoll_setup_local_rank(setup, rank) >= 0;
	return size;
}

static int shm_iface_create(const struct zcoll_transport_setup *setup,
			    void **result)
{
	int self = zcoll_setup_local_rank(setup, setup->rank),
	    size = local_size(setup);
	size_t directory_bytes = sizeof(struct zcoll_shm_directory) +
				 size * sizeof(struct zcoll_shm_port);
	struct zcoll_shm_iface *iface =
		calloc(1, sizeof(*iface) + size * sizeof(*iface->eps));
	size_t ring = ring_size(size);
	void *directory;
	int err;

	if (!iface)
		return zcoll_no_memory();
	err = zcoll_arena_alloc(directory_bytes, &directory);
	if (err) {
		free(iface);
		return err;
	}
	iface->setup = *setup;
	iface->setup.rank = self;
	iface->setup.size = size;
	iface->setup.local_peers = NULL;
	iface->setup.local = NULL;
	iface->mine = memset(directory, 0, directory_bytes);
	for (int rank = 0; rank < size; rank++) {
		struct zcoll_shm_ep *shm = &iface->eps[rank];
		bool pair = size == 2 && rank != self;

		shm->ep = (struct zcoll_ep){
			.max_payload = zcoll_ring_max_payload(ring),
			.window = RINGS_IN_WINDOW * ring,
			.max_ahead = pair ? PAIR_AHEAD : 0,
			.path = ZCOLL_PATH_SHM,
			.bytes = rank == self ? iface->own_bytes : setup->bytes,
		};
		shm->iface = iface;
		shm->rank = rank;
		shm->local_peer = setup->local_peers[rank];
		shm->dma_batch.domain = setup->domain;
		shm->out.size = pair ? PAIR_RING : ring;
		shm->in.size = shm->out.size;
	}
	publish(setup->local_peers[self].iface_addr, directory);
	*result = iface;
	return 0;
}

static void shm_iface_close(void *handle)
{
	struct zcoll_shm_iface *iface = handle;

	for (int rank = 0; rank < iface->setup.size; rank++)
		zcoll_dma_batch_destroy(&iface->eps[rank].dma_batch);
	free(iface->bounce);
	iface->bounce = NULL;
}

static void shm_iface_release(void *handle, bool with_arena)
{
	struct zcoll_shm_iface *iface = handle;

	zcoll_shm_rndv_free(iface, with_arena);
	if (!with_arena) {
		for (int rank = 0; rank < iface->setup.size; rank++)
			if (iface->eps[rank].out.start)
				zcoll_arena_free(iface->eps[rank].out.start);
		zcoll_arena_free(iface->mine);
	}
	free(iface);
}

/* The endpoints are part of the interface, and are freed with it. */
static int shm_ep_create(const struct zcoll_ep_params *params,
			 struct zcoll_ep **ep)
{
	struct zcoll_shm_iface *iface = params->iface;

	*ep = &iface->eps[zcoll_setup_local_rank(params->setup, params->rank)]
		       .ep;
	return 0;
}

const struct zcoll_transport zcoll_shm_transport = {
	.name = "shared-memory",
	.paths = BIT(ZCOLL_PATH_SHM) | ZCOLL_DIRECT_PATHS,
	.intra_node = true,

	.probe = zcoll_shm_probe,

	.iface_create = shm_iface_create,
	.iface_close = shm_iface_close,
	.iface_release = shm_iface_release,

	.ep_create = shm_ep_create,
	.prepare = shm_prepare,
	.connect = shm_connect,

	.send = shm_send,
	.peek = shm_peek,
	.pop = shm_pop,
	.flush = shm_flush,
	.credit = shm_credit,

	.expose = zcoll_shm_expose,
	.release = zcoll_shm_release,
	.get = zcoll_shm_get,
	.cancel = zcoll_shm_cancel,
};
