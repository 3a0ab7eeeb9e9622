/* SPDX-License-Identifier: MIT */
/*
 * The inside of a hub, for hub.c, which carries packets, and loan.c, which lends
 * and fetches buffers.
 *
 * A rank writes only its own arena. Its door leads to its directory, which has a
 * port for each rank: the ring to that rank, and how far it has read the ring
 * from it.
 */
#ifndef ZCOLL_TRANSPORT_SHM_ENDPOINT_H
#define ZCOLL_TRANSPORT_SHM_ENDPOINT_H

#include "transport/shm/iface.h"
#include "transport/shm/ring.h"
#include "zerocopy/dma_batch.h"

/**
 * struct zcoll_port
 * @ring: its arena address plus one, once there is one
 * @tail: the owner's position in the other rank's ring
 * @freed: see &struct zcoll_link
 */
struct zcoll_port {
	uint64_t ring;
	uint64_t tail;
	uint64_t freed;
} ALIGNED(CACHE_LINE);

/**
 * struct zcoll_directory
 * @withdrawn: the owner may be reusing the buffers that it has lent
 * @refused: the paths by which it has turned out unable to read
 * @ports: by rank
 */
struct zcoll_directory {
	uint32_t withdrawn;
	uint32_t refused;
	struct zcoll_port ports[] ALIGNED(2 * CACHE_LINE);
};

/**
 * struct zcoll_spoke - one link
 * @link: what the mailbox sees
 * @hub: its owner
 * @rank: the peer's
 * @news: we have stored something that the peer may be waiting for
 * @neighbour: the peer
 * @theirs: its directory, once found
 * @out: our ring, once made
 * @in: its ring, once found
 * @tail: its position in @out, as last seen
 * @dma_batch: for the oldest receive that is fetching, by path dma
 * @hauling: the bytes of that; 0 if there is none
 * @unhauled: one more than the id of an offer that is left to the CPU
 */
struct zcoll_spoke {
	struct zcoll_link link;
	struct zcoll_hub *hub;
	int rank;
	bool news;
	struct zcoll_neighbour neighbour;
	const struct zcoll_directory *theirs;
	struct zcoll_ring out;
	struct zcoll_ring in;
	uint64_t tail;
	struct zcoll_dma_batch dma_batch;
	size_t hauling;
	uint64_t unhauled;
};

/**
 * struct zcoll_hub
 * @setup: without its neighbours
 * @mine: our directory
 * @spare: loans that are not in use
 * @bounce: for a sink's data that cannot be read in place
 * @own_bytes: what the link to ourselves counts, which nobody is told
 * @spokes: by rank
 */
struct zcoll_hub {
	struct zcoll_p2p_setup setup;
	struct zcoll_directory *mine;
	struct zcoll_loan *spare;
	char *bounce;
	uint64_t own_bytes[ZCOLL_MAX_PATHS];
	struct zcoll_spoke spokes[];
};

static inline struct zcoll_spoke *zcoll_spoke_of(struct zcoll_link *link)
{
	return container_of(link, struct zcoll_spoke, link);
}

/* Sets @spoke->theirs. -EAGAIN while the peer has no mailbox. */
int zcoll_spoke_find(struct zcoll_spoke *spoke);

/* These four are members of &struct zcoll_link_ops. */
void zcoll_loan_lend(struct zcoll_link *link, struct zcoll_transfer *send);
void zcoll_loan_reclaim(struct zcoll_link *link, struct zcoll_transfer *send);
enum zcoll_fetch_result zcoll_loan_fetch(struct zcoll_link *link,
					 struct zcoll_transfer *receive,
					 zcoll_copy_fn stream);
struct zcoll_transfer *zcoll_loan_withdraw(struct zcoll_link *link);

/* Allocates what lending to each rank at once, and fetching, would. */
int zcoll_loans_prepare(struct zcoll_hub *hub);
void zcoll_loans_release(struct zcoll_hub *hub, bool with_arena);

#endif /* ZCOLL_TRANSPORT_SHM_ENDPOINT_H */
