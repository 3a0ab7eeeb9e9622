/* SPDX-License-Identifier: MIT */
/*
 * The transport table. Each transport fills one &struct zcoll_transport, and the
 * layers above reach it only through that.
 *
 * To add a transport called foo:
 *
 * 1. Make lib/transport/foo/. The build and tools/lint-layers find it themselves.
 *    It may include lib/transport/ and lib/transport/net/, but no other transport.
 *
 * 2. In it, define "const struct zcoll_transport zcoll_foo_transport". It needs
 *    only name, ep_create, send, peek, pop, flush and credit, and an ep_destroy
 *    if ep_create allocates. Messages of any size then work, by copying; expose,
 *    release, get and cancel add zero copy. tcp/endpoint.c is the shortest example.
 *
 * 3. Add "X(foo)" to the list in registry.c, before the transports that it should
 *    be preferred to.
 *
 * 4. Add a variant for it to selftests/transport/conformance.c, and run that.
 *
 * A rank that has nothing to do sleeps, so a transport must wake it when a packet
 * arrives or there is room to send again. Packets that are delivered to the net
 * context do that already: see net_endpoint.h. A transport with connections and
 * queues of its own registers to be polled, and to wake sleepers: see
 * net/attachment.h. Failure detection and shrink run over lib/transport/net,
 * whatever carries the data.
 *
 * A transport may count its bytes under an existing path. To have a name in
 * ZCOLL_PATHS and "zcoll info", it also needs a value in enum zcoll_path, a string
 * in base/names.c, and @paths and @probe below. To publish an address at start-up,
 * it sets @addr_bytes and @open.
 */
#ifndef ZCOLL_TRANSPORT_TRANSPORT_H
#define ZCOLL_TRANSPORT_TRANSPORT_H

#include <errno.h>

#include "base/tuning.h"
#include "boot/av.h"
#include "kdev/region.h"
#include "transport/endpoint.h"

#define ZCOLL_MAX_TRANSPORTS 8

/*
 * What send, peek, prepare and connect return, with no message, once an endpoint
 * that has a fallback knows that it will never connect. It must have sent nothing
 * and started no get. The p2p layer then moves to the fallback for good, so the
 * endpoint at the other end must come to report the same.
 */
#define ZCOLL_EP_UNREACHABLE (-EXDEV)

struct zcoll_net_context;

/**
 * struct zcoll_local_peer - a rank of this node, which may be this rank
 * @peer: its process
 * @context: its context in the module's domain, or NULL
 * @iface_addr: a word of its control block, 0 at first, in which it publishes the
 *              arena address of its interface; only ours is writable
 * @sleepers: if this is non-zero after a store and a full fence, wake the rank
 */
struct zcoll_local_peer {
	struct zcoll_peer *peer;
	struct zcoll_peer_context *context;
	uint64_t *iface_addr;
	const uint32_t *sleepers;
};

/**
 * struct zcoll_transport_setup - a communicator, as its transports need to know it
 * @rank: our rank
 * @size: the number of ranks
 * @local_peers: the ranks of this node, in rank order
 * @net_context: NULL if all ranks are on this node
 * @local: with a @net_context, each rank's index in @local_peers, or -1
 * @av: with a @net_context, what each rank published at start-up
 * @nr_rails: 1 or more
 * @rails: with a @net_context, the rail to a rank for each rail index, at
 *         rank * @nr_rails + index
 * @bytes: counters of the payload taken from other ranks, indexed by path
 * @paths: the direct paths that all ranks of the node could read by at init
 * @listed: @paths are the user's list, to be used wherever they can serve
 * @domain: the module's domain, for paths pin and dma
 * @stream: a copy that goes past the cache
 * @fetch: a copy for a source in another core's cache
 * @tuning: the node's thresholds
 * @measures: how long messages travel may be chosen by timing; see p2p/choice.h
 * @measured_paths: those of map and cma for which that overrides the threshold
 * @way_records: where the tools see those choices
 * @prefers_eager: a blocking send that fits a packet ignores the thresholds
 * @staged: the counter behind &zcoll_stats.staged
 * @dma_begin: reports that a copy engine is given @nr copies for a receive
 * @dma_end: reports that those copies have ended
 *
 * zcoll_p2p_create() fills in the last three. @local_peers and @local are valid
 * only during that call, which makes the endpoints within the node.
 */
struct zcoll_transport_setup {
	int rank;
	int size;
	const struct zcoll_local_peer *local_peers;
	struct zcoll_net_context *net_context;
	const int *local;
	const struct zcoll_av *av;
	int nr_rails;
	const uint8_t *rails;
	uint64_t *bytes;
	unsigned int paths;
	bool listed;
	struct zcoll_domain *domain;
	zcoll_copy_fn stream;
	zcoll_copy_fn fetch;
	struct zcoll_tuning tuning;
	bool measures;
	bool prefers_eager;
	unsigned int measured_paths;
	struct zcoll_way_record (*way_records)[2];

	uint64_t *staged;
	void (*dma_begin)(struct zcoll_p2p_profile *profile, size_t nr,
			  size_t bytes);
	void (*dma_end)(struct zcoll_p2p_profile *profile);
};

/* The index of @rank among the ranks of this node, or -1. */
static inline int
zcoll_setup_local_rank(const struct zcoll_transport_setup *setup, int rank)
{
	return setup->net_context ? setup->local[rank] : rank;
}

/**
 * struct zcoll_ep_params - the endpoint to create
 * @setup: the communicator
 * @iface: what the transport's iface_create gave, or NULL
 * @rank: the peer's rank in the communicator
 * @rail: the rail to use; 0 for a peer on this node
 * @has_fallback: the endpoint may return ZCOLL_EP_UNREACHABLE
 */
struct zcoll_ep_params {
	const struct zcoll_transport_setup *setup;
	void *iface;
	int rank;
	int rail;
	bool has_fallback;
};

/**
 * struct zcoll_transport - one way to move packets between two ranks
 * @name: for error messages
 * @paths: a bit for each &enum zcoll_path that it provides
 * @addr_bytes: the length of the address that it publishes, which nothing else
 *              reads; all transports share ZCOLL_TRANSPORT_ADDR_BYTES
 * @intra_node: it joins the ranks of a node, each to itself too; otherwise it
 *              joins ranks on different nodes
 * @subscribes: its endpoints subscribe, as net/context.h has it, when they are first
 *              used. Otherwise that is done for each as it is created, which costs
 *              a TCP connection. Only subscribers hear of a failure.
 *
 * @probe: reports whether one of @paths could be used here
 * @check: fails, saying why, if ZCOLL_PATHS has @listed a path that cannot be used
 * @open: called when a job turns out to span nodes, once there is a net context.
 *        Puts our address in @addr, which is in @record. Fails only for a path that
 *        is @listed. It is called for each such job, and has no counterpart: see
 *        &zcoll_net_ops.close.
 * @enabled: whether the rank that published @record uses this transport. Two nodes
 *           are joined only if both ranks do. NULL means that every rank does.
 *
 * @mem_register: keeps a buffer registered, and returns whether it does
 * @mem_deregister: undoes a @mem_register that returned true
 *
 * @iface_create: makes the state that the endpoints of one communicator share
 * @iface_close: see zcoll_p2p_close()
 * @iface_release: see zcoll_p2p_release()
 *
 * @ep_create: makes an endpoint, for a rank of another node only once a transfer
 *             names it; connecting is left until it is first used
 * @ep_destroy: frees an endpoint, after @cancel
 * @prepare: see zcoll_p2p_prepare()
 * @connect: see zcoll_p2p_connect()
 * @describe: without it, a profiler plugin gets no network events
 *
 * @send: sends @packet, and a copy of its payload from @offset in @buf; @buf may
 *        be NULL if there is no payload
 * @peek: gives the oldest packet and its payload, aligned for any element type;
 *        both stay valid until @pop
 * @pop: drops that packet
 * @flush: ends a series of calls. Tells the peer of them, and of &zcoll_ep.freed,
 *         which may lag by at most half the window.
 * @credit: the peer's &zcoll_ep.freed, as last heard
 *
 * @expose: if the peer should get the send's buffer, sets the send's ref, and its
 *          rndv if there is something to @release. Setting the ref's path to
 *          ZCOLL_REF_NONE asks to be called again later.
 * @release: frees and clears the send's rndv, after the peer's reply or @cancel
 * @get: reads a bounded part of what the receive's ref names, and advances the
 *       receive's moved
 * @cancel: from now on the peer's gets are lost, and ours write nothing. If a
 *          device is still writing for a receive, returns that receive, and will
 *          be called again; otherwise NULL.
 *
 * Only @ep_create and the five packet operations are required. The members of the
 * memory group, the interface group and the zero-copy group are set all or none.
 *
 * No operation on an endpoint waits, and only one runs at a time for each
 * communicator. -EAGAIN means "not now"; every other error sets a message, and
 * fails the communicator.
 */
struct zcoll_transport {
	/* Packets. These come first because every message uses them. */
	int (*send)(struct zcoll_ep *ep, const struct zcoll_packet *packet,
		    const struct zcoll_buf *buf, size_t offset);
	int (*peek)(struct zcoll_ep *ep, const struct zcoll_packet **packet,
		    const void **payload);
	void (*pop)(struct zcoll_ep *ep);
	void (*flush)(struct zcoll_ep *ep);
	uint64_t (*credit)(struct zcoll_ep *ep);

	/* Zero copy */
	void (*expose)(struct zcoll_ep *ep, struct zcoll_transfer *send);
	void (*release)(struct zcoll_ep *ep, struct zcoll_transfer *send);
	enum zcoll_get_result (*get)(struct zcoll_ep *ep,
				     struct zcoll_transfer *receive,
				     zcoll_copy_fn stream);
	struct zcoll_transfer *(*cancel)(struct zcoll_ep *ep);

	/* Endpoints */
	int (*ep_create)(const struct zcoll_ep_params *params,
			 struct zcoll_ep **ep);
	void (*ep_destroy)(struct zcoll_ep *ep);
	int (*prepare)(struct zcoll_ep *ep);
	int (*connect)(struct zcoll_ep *ep);
	struct zcoll_ep_info (*describe)(struct zcoll_ep *ep);

	/* Interface */
	int (*iface_create)(const struct zcoll_transport_setup *setup,
			    void **iface);
	void (*iface_close)(void *iface);
	void (*iface_release)(void *iface, bool with_arena);

	/* Memory */
	bool (*mem_register)(struct zcoll_registration *hold, const void *ptr,
			     size_t len);
	void (*mem_deregister)(struct zcoll_registration *hold);

	/* Process */
	void (*probe)(enum zcoll_path path, struct zcoll_path_info *info);
	int (*check)(unsigned int listed);
	int (*open)(unsigned int listed, struct zcoll_record *record,
		    void *addr);
	bool (*enabled)(const struct zcoll_record *record);

	const char *name;
	unsigned int paths;
	size_t addr_bytes;
	bool intra_node;
	bool subscribes;
};

/* All transports, the most preferred first. See registry.c. */
extern const struct zcoll_transport *const zcoll_transports[];
extern const int zcoll_nr_transports;

/* Whether @transport joins us to @rank. That rank comes to the same answer. */
bool zcoll_transport_reaches(const struct zcoll_transport *transport,
			     const struct zcoll_transport_setup *setup,
			     int rank, bool is_local);

/* The address of @transport in @record. It is unaligned, and 0 until it is opened. */
const void *zcoll_transport_addr(const struct zcoll_transport *transport,
				 const struct zcoll_record *record);

/* Each of these three calls the operation of that name where it applies. */
void zcoll_transports_probe(enum zcoll_path path, struct zcoll_path_info *info);
int zcoll_transports_check(unsigned int listed);
int zcoll_transports_open(unsigned int listed, struct zcoll_record *record);

/*
 * Fails if a rank could not open a transport that it lists, or if two ranks on
 * different nodes have none in common. Every rank finds the same fault.
 */
int zcoll_transports_check_job(const struct zcoll_av *av);

/* The transport with which the rank of @record registers buffers, or NULL. */
const struct zcoll_transport *
zcoll_transport_for_memory(const struct zcoll_record *record);

#endif /* ZCOLL_TRANSPORT_TRANSPORT_H */
