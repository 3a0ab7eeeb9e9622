/* SPDX-License-Identifier: MIT */
/*
 * The internals of path ofi. A process has one libfabric domain, with up to three
 * FI_EP_RDM endpoints in it, which we call ports:
 *
 *	messages	carries all packets, and lives as long as the domain
 *	source		is what peers read our send buffers through
 *	reader		is what we read theirs through
 *
 * libfabric cannot cancel a read at either end, and a provider may carry one out
 * in software, from the buffer's address. Only closing the endpoint stops it. So a
 * call that fails with a read under way closes the source or the reader, and no
 * packet is lost with them. A read that succeeds thus has the bytes that were sent.
 * Both are opened on first use, and without them a message is streamed.
 *
 * zcoll_ofi_lock guards everything here and every call on the domain, which is
 * FI_THREAD_DOMAIN. It is taken before zcoll_net.lock. Every function needs it,
 * unless it says otherwise.
 */
#ifndef ZCOLL_TRANSPORT_OFI_OFI_H
#define ZCOLL_TRANSPORT_OFI_OFI_H

#include "base/error.h"
#include "base/lock.h"
#include "transport/mr_cache.h"
#include "transport/net/attachment.h"
#include "transport/net_endpoint.h"
#include "transport/ofi/provider.h"
#include "transport/ofi/wire.h"

#define ZCOLL_OFI_GET_DEPTH 4

/* Begins each operation that we post. FI_CONTEXT and FI_CONTEXT2 need @context. */
struct zcoll_ofi_op {
	struct fi_context2 context;
	/* @cause is 0, or a libfabric errno. @len is for a receive. */
	void (*done)(struct zcoll_ofi_op *op, size_t len, int cause);
};

/**
 * struct zcoll_ofi_port - a libfabric endpoint, with what it is bound to
 * @ep: the endpoint
 * @av: the peers that it has addressed
 * @cq: for all its completions
 * @eq: where a provider may report what belongs to no operation, or NULL
 * @fd: readable when @cq is worth polling, or -1 if it has no wait object
 * @name: its address
 */
struct zcoll_ofi_port {
	struct fid_ep *ep;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_eq *eq;
	int fd;
	struct zcoll_ofi_name name;
};

/* A buffer for one message, registered if that helps. @peer is for a send. */
struct zcoll_ofi_slot {
	struct zcoll_ofi_op op;
	struct list link;
	struct zcoll_ofi_peer *peer;
	struct zcoll_ofi_header *header;
	void *desc;
	size_t len;
};

/**
 * struct zcoll_ofi_peer - another process, on one rail
 * @attachment: its TCP connection, through which its frames are delivered
 * @control: the TCP connection that shows whether it lives
 * @losses: that connection's count, when we last acted on its end
 * @entry: in zcoll_ofi.peers_by_id
 * @link: in zcoll_ofi.peers
 * @due_link: in zcoll_ofi.due while it has a @backlog or an ACK is due, else empty
 * @eps: the endpoints of all communicators to it
 * @address: in the AV of the message port, or FI_ADDR_NOTAVAIL
 * @key: for the headers that we send
 * @sent: the next sequence number to send
 * @acked: it has taken all before this one
 * @asked: the value of @sent when we last asked for an ACK
 * @ask_at: when to ask again unless @acked moves; 0 until a tick has set it
 * @ask_ns: the wait before that, which doubles
 * @gap_at: when it first answered an ASK with @acked still short of it, or 0
 * @hello_at: when we sent a HELLO that it has yet to acknowledge, or 0
 * @backlog: slots that the provider has not yet taken
 * @ack_due: we are to send an ACK even if we have nothing else
 * @ask_due: the same for an ASK
 * @expected: the next sequence number to take
 * @told: the value of @expected in our latest header
 * @wanted: it has asked to be told when @expected reaches this
 * @early: copies of messages that have overtaken others
 * @incoming: the frame whose fragments are arriving, or NULL
 * @got: the bytes of its payload so far
 * @generation: the greatest that it has sent
 * @source: the address of its source in the reader's AV, or FI_ADDR_NOTAVAIL
 * @source_generation: which source that is
 *
 * A message that cannot be sent would leave a gap. So the sender then begins a new
 * epoch of sequence numbers, and the endpoints that may have lost a packet send
 * no more.
 */
struct zcoll_ofi_peer {
	struct zcoll_attachment attachment;
	struct zcoll_net_conn *control;
	unsigned int losses;
	struct zcoll_entry entry;
	struct list link, due_link, eps;
	fi_addr_t address;
	uint64_t key;

	uint64_t sent, acked, asked;
	uint64_t ask_at, ask_ns, gap_at, hello_at;
	struct list backlog;
	bool ack_due, ask_due;

	uint64_t expected, told, wanted;
	struct list early;
	struct zcoll_rx_buffer *incoming;
	size_t got;

	uint32_t generation;
	fi_addr_t source;
	uint32_t source_generation;
};

/* A registration for each iov entry of a buffer. */
struct zcoll_ofi_mrs {
	size_t nr;
	struct zcoll_mr *each[ZCOLL_OFI_MAX_SPANS];
};

/**
 * struct zcoll_ofi_ep - an endpoint of this transport
 * @net: the receiving side
 * @link: in @peer->eps
 * @peer: NULL if the other rank has another provider
 * @has_fallback: as in &struct zcoll_ep_params
 * @failed: it has reported a transport error, and sends no more
 * @cancelled: its communicator has failed
 * @sent: @peer->sent after its latest message, or while it waits to send its first
 * @exposed: the export whose RTS is to be sent next
 * @imports: the RTS packets that have yet to be read, oldest first
 * @get: the receive that is being read, or NULL
 * @staged: counts the payload that arrives in packets, and so is copied
 *
 * Only its communicator uses the last four, so they need no lock.
 */
struct zcoll_ofi_ep {
	struct zcoll_net_ep net;
	struct list link;
	struct zcoll_ofi_peer *peer;
	bool has_fallback, failed, cancelled;
	uint64_t sent;

	struct zcoll_ofi_export *exposed;
	struct list imports;
	struct zcoll_ofi_get *get;
	uint64_t *staged;
};

/**
 * struct zcoll_ofi - the process's libfabric domain
 * @info: what was chosen, or NULL while it is closed
 * @fabric: the fabric
 * @domain: the domain
 * @offloaded: see zcoll_ofi_is_offloaded()
 * @slot_bytes: the longest message, with its header
 * @mr_cache: its devices are the source and the reader
 * @next_key: from which our keys are made, unless the provider makes them
 * @messages: the port for packets
 * @source: NULL until it is needed
 * @reader: likewise
 * @no_reads: one of those two could not be opened, so we do not try again
 * @generation: how many sources have been closed
 * @peers: all of them; none is freed before the domain is closed
 * @peers_by_id: the same, keyed by process and tag
 * @due: those that have something to post
 * @exports: the send buffers that peers may read through @source
 * @gets: the receives that we are reading
 * @nr_sending: slots that the provider has
 * @stalled: someone has been refused, and no completion may tell them to retry
 * @exiting: libfabric's destructor may have run, so it is called no more
 */
struct zcoll_ofi {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	bool offloaded;
	size_t slot_bytes;
	struct zcoll_mr_cache *mr_cache;
	uint64_t next_key;

	struct zcoll_ofi_port *messages, *source, *reader;
	bool no_reads;
	uint32_t generation;

	struct list peers;
	struct zcoll_queues peers_by_id;
	struct list due, exports, gets;
	size_t nr_sending;
	bool stalled, exiting;
};

extern pthread_mutex_t zcoll_ofi_lock;
extern struct zcoll_ofi zcoll_ofi;
extern const struct zcoll_net_ops zcoll_ofi_net_ops;

/* Sets a message for the result @err of libfabric's @call. */
static inline int zcoll_ofi_error(const char *call, int err)
{
	return zcoll_error(-EIO, "%s fails on provider %s: %s", call,
			   zcoll_ofi.info->fabric_attr->prov_name,
			   zcoll_fi.fi_strerror(-err));
}

/* A packet takes at most half the window, so an ACK always makes room for one. */
static inline size_t zcoll_ofi_max_payload(void)
{
	return min_size(ZCOLL_OFI_MAX_PAYLOAD,
			zcoll_ofi.slot_bytes * (ZCOLL_OFI_WINDOW / 4));
}

/* domain.c. These two take the lock. */
int zcoll_ofi_open(bool native_only, struct zcoll_ofi_addr *addr);
void zcoll_ofi_close(bool in_child);

/* port.c */

int zcoll_ofi_port_open(struct zcoll_ofi_port **port);

/* Its operations end, with no completion. None of its registrations is in use. */
void zcoll_ofi_port_close(struct zcoll_ofi_port *port);

/* Opens the source or the reader if need be, and returns whether it is open. */
bool zcoll_ofi_port_need(struct zcoll_ofi_port **port);

/* Returns FI_ADDR_NOTAVAIL if the provider refuses the name. */
fi_addr_t zcoll_ofi_port_insert(struct zcoll_ofi_port *port, const void *name);

/* Ends the operations that have completed, and returns whether there were any. */
bool zcoll_ofi_port_poll(struct zcoll_ofi_port *port);

/* mr.c */

extern const struct zcoll_mr_ops zcoll_ofi_mr_ops;

/* Returns 0 or a libfabric error, with no message. */
int zcoll_ofi_register(struct zcoll_ofi_port *port, void *ptr, size_t len,
		       uint64_t access, struct fid_mr **mr);

/* Registers the first @len bytes of @buf. Returns false if they are to be streamed. */
bool zcoll_ofi_mrs_get(struct zcoll_ofi_mrs *mrs, struct zcoll_ofi_port *port,
		       const struct zcoll_buf *buf, size_t len);
void zcoll_ofi_mrs_put(struct zcoll_ofi_mrs *mrs);

/* slot.c */

/* Adds @nr slots to the list @to. Returns 0 or a libfabric error. */
int zcoll_ofi_slots_add(struct list *to, size_t nr, uint64_t access);

/* Whether @nr slots can be taken for sending. */
bool zcoll_ofi_slots_reserve(size_t nr);
struct zcoll_ofi_slot *zcoll_ofi_slot_take(void);
void zcoll_ofi_slot_put(struct zcoll_ofi_slot *slot);
void zcoll_ofi_slots_tick(void);

/* Registrations that are bound to the port go before it, and the memory after. */
void zcoll_ofi_slots_deregister(void);
void zcoll_ofi_slots_free(bool in_child);

/* peer.c */

/* Finds or adds a peer. Returns NULL without memory. */
struct zcoll_ofi_peer *zcoll_ofi_peer_get(uint64_t id, uint32_t tag);

/* What we have sent to @peer may be lost, for the libfabric errno @cause. */
void zcoll_ofi_peer_fail(struct zcoll_ofi_peer *peer, int cause);

/* Acts on what any message says of those that we have sent. */
void zcoll_ofi_peer_take_ack(struct zcoll_ofi_peer *peer,
			     const struct zcoll_ofi_header *header);

void zcoll_ofi_peers_tick(uint64_t now);

/* Asks the live peers to acknowledge all, and returns whether any has yet to. */
bool zcoll_ofi_peers_ask(void);
void zcoll_ofi_peers_free(void);

/* send.c */

/* Begins the epoch, if need be. Returns whether the peer has answered. */
bool zcoll_ofi_connect(struct zcoll_ofi_ep *ep);

/* Sends @packet, or only our credit if it is NULL. Returns 0 or -EAGAIN. */
int zcoll_ofi_send(struct zcoll_ofi_ep *ep, const struct zcoll_packet *packet,
		   const struct zcoll_buf *buf, size_t offset);

/* Has the next poll post what is due to @peer. */
void zcoll_ofi_set_due(struct zcoll_ofi_peer *peer);

/* Returns whether anything was posted. */
bool zcoll_ofi_post_due(void);

/* receive.c */

int zcoll_ofi_receives_start(void);

/* Posts the receives that the provider has refused before. */
void zcoll_ofi_receives_post(void);

/* Drops what has arrived from @peer but cannot be delivered yet. */
void zcoll_ofi_receives_drop(struct zcoll_ofi_peer *peer);

/* rndv_expose.c. These take the lock. */

void zcoll_ofi_expose(struct zcoll_ofi_ep *ep, struct zcoll_transfer *send);
void zcoll_ofi_release(struct zcoll_ofi_ep *ep, struct zcoll_transfer *send);

/* Makes the payload of the RTS for @ep->exposed. It needs no lock. */
struct zcoll_buf zcoll_ofi_export_payload(struct zcoll_ofi_ep *ep,
					  const struct zcoll_rts *rts);

/* rndv_get.c. These take the lock if they need it. */

/* Keeps an RTS of @len bytes. If it cannot, the message will be streamed. */
void zcoll_ofi_import(struct zcoll_ofi_ep *ep, const void *payload, size_t len);
enum zcoll_get_result zcoll_ofi_get(struct zcoll_ofi_ep *ep,
				    struct zcoll_transfer *receive,
				    zcoll_copy_fn stream);

/* Stops the reads of @ep at once, and forgets its imports. */
void zcoll_ofi_get_cancel(struct zcoll_ofi_ep *ep);

/* The bytes in the oldest read of @ep, or 0. */
size_t zcoll_ofi_get_reading(const struct zcoll_ofi_ep *ep);
void zcoll_ofi_scratch_forget(bool in_child);

/* progress.c */

int zcoll_ofi_progress_start(void);
void zcoll_ofi_progress_stop(bool in_child);

/* Has the network thread poll soon, in case no caller does. */
void zcoll_ofi_progress_soon(void);

#endif /* ZCOLL_TRANSPORT_OFI_OFI_H */
