/* SPDX-License-Identifier: MIT */
/*
 * The shared-memory transport joins the ranks of a node, and a rank to itself.
 * iface.c carries packets, and rndv.c exposes and gets buffers. All ranks here are
 * numbered within the node.
 *
 * A rank writes only its own arena. Its interface address leads to its directory,
 * which has a port for each rank. A port holds the ring to that rank, and says how
 * far the owner has read the ring from it.
 */
#ifndef ZCOLL_TRANSPORT_SHM_ENDPOINT_H
#define ZCOLL_TRANSPORT_SHM_ENDPOINT_H

#include "transport/shm/ring.h"
#include "transport/transport.h"
#include "zerocopy/dma_batch.h"

/**
 * struct zcoll_shm_port - what a rank publishes for one peer
 * @ring: the arena address of the ring to the peer, plus one; 0 until it is made
 * @tail: the owner's read position in the ring from the peer
 * @freed: the owner's &zcoll_ep.freed
 */
struct zcoll_shm_port {
	uint64_t ring;
	uint64_t tail;
	uint64_t freed;
} ALIGNED(CACHE_LINE);

/**
 * struct zcoll_shm_directory - what a rank publishes for all its peers
 * @cancelled: the owner may be reusing the buffers that it has exposed
 * @refused: the paths by which the owner has turned out unable to read
 * @ports: indexed by rank
 */
struct zcoll_shm_directory {
	uint32_t cancelled;
	uint32_t refused;
	struct zcoll_shm_port ports[] ALIGNED(2 * CACHE_LINE);
};

/**
 * struct zcoll_shm_ep - an endpoint of the shared-memory transport
 * @ep: what the p2p layer sees
 * @iface: the interface that contains it
 * @rank: the peer's rank
 * @must_wake: we have stored something that the peer may be waiting for
 * @local_peer: how to reach the peer's memory, and to wake it
 * @theirs: the peer's directory, once found
 * @out: our ring, once made
 * @in: the peer's ring, once found
 * @tail: the peer's read position in @out, as last seen
 * @dma_batch: the copies for the oldest receive that is getting by path dma
 * @dma_bytes: their total length; 0 if none is in flight
 * @cpu_only_id: one more than the id of an RTS whose data the CPU must copy
 */
struct zcoll_shm_ep {
	struct zcoll_ep ep;
	struct zcoll_shm_iface *iface;
	int rank;
	bool must_wake;
	struct zcoll_local_peer local_peer;
	const struct zcoll_shm_directory *theirs;
	struct zcoll_ring out;
	struct zcoll_ring in;
	uint64_t tail;
	struct zcoll_dma_batch dma_batch;
	size_t dma_bytes;
	uint64_t cpu_only_id;
};

/**
 * struct zcoll_shm_iface - what the endpoints of one communicator share
 * @setup: a copy in which rank and size are those within the node
 * @mine: our directory
 * @spare: a list of rendezvous states that are not in use
 * @bounce: a buffer for a sink's data that cannot be read in place
 * @own_bytes: counters for the endpoint to ourselves, which are never reported
 * @eps: indexed by rank
 */
struct zcoll_shm_iface {
	struct zcoll_transport_setup setup;
	struct zcoll_shm_directory *mine;
	struct zcoll_shm_rndv *spare;
	char *bounce;
	uint64_t own_bytes[ZCOLL_MAX_PATHS];
	struct zcoll_shm_ep eps[];
};

static inline struct zcoll_shm_ep *zcoll_shm_ep_of(struct zcoll_ep *ep)
{
	return container_of(ep, struct zcoll_shm_ep, ep);
}

/* Sets @shm->theirs. Returns -EAGAIN until the peer has created its interface. */
int zcoll_shm_find_directory(struct zcoll_shm_ep *shm);

/* Operations of &struct zcoll_transport. */
void zcoll_shm_probe(enum zcoll_path path, struct zcoll_path_info *info);
void zcoll_shm_expose(struct zcoll_ep *ep, struct zcoll_transfer *send);
void zcoll_shm_release(struct zcoll_ep *ep, struct zcoll_transfer *send);
enum zcoll_get_result zcoll_shm_get(struct zcoll_ep *ep,
				    struct zcoll_transfer *receive,
				    zcoll_copy_fn stream);
struct zcoll_transfer *zcoll_shm_cancel(struct zcoll_ep *ep);

/* Allocates what it takes to expose a buffer to every rank at once, and to get. */
int zcoll_shm_rndv_prepare(struct zcoll_shm_iface *iface);
void zcoll_shm_rndv_free(struct zcoll_shm_iface *iface, bool with_arena);

#endif /* ZCOLL_TRANSPORT_SHM_ENDPOINT_H */
