/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The objects behind connections, and the calls between the rdma_*.c files.
 *
 * Each connection has one worker, which sets it up, polls its completion queue
 * and tears it down. Its callbacks from rdma_cm and from the device only leave it
 * a note, and take no lock. The listener's callback does take &zcoll_rdma.lock,
 * for a caller that knows the secret, so no holder of that may wait for rdma_cm.
 */
#ifndef ZCOLL_RDMA_CORE_H
#define ZCOLL_RDMA_CORE_H

#include <linux/completion.h>
#include <linux/scatterlist.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "rdma.h"

/* Of one context. */
#define ZCOLL_MAX_CONNECTIONS 4096
#define ZCOLL_MAX_BACKLOG 1024
#define ZCOLL_MAX_KEYS 16384

/* Of one connection: work requests, and steps of reads, that the device has. */
#define ZCOLL_SEND_DEPTH 128
#define ZCOLL_READ_DEPTH 8

/* The pages that a message can touch. */
#define ZCOLL_MESSAGE_PAGES \
	((int)DIV_ROUND_UP(ZCOLL_MAX_MESSAGE_BYTES, PAGE_SIZE) + 1)

/**
 * struct zcoll_nic - an RDMA device
 * @ib: The device
 * @node: In the list of devices, until its removal begins
 * @usable: It can do all that we need
 * @gone: Its removal has begun; read it with READ_ONCE()
 * @nr_users: Protection domains, and who is making one. Its removal waits for them.
 */
struct zcoll_nic {
	struct ib_device *ib;
	struct list_head node;
	bool usable;
	bool gone;
	atomic_t nr_users;
};

/**
 * struct zcoll_rdma - a context's listener, connections and keys
 * @ref: Held by the context until it leaves, and by each connection
 * @node: In the list of all, for a device's removal
 * @context: The owner's id
 * @traffic: Of all its connections, past ones too; under the spinlock of @ids
 * @cred: Its user is charged for the connections
 * @listener: Set once, under &zcoll_context.lock and @lock
 * @secret: The listener's
 * @wait: Woken when @live or @nr_doomed falls
 * @lock: Guards the fields below, and all that hangs from them. Never held
 *        across a fault, nor while waiting for a peer or for rdma_cm.
 * @memlock: The owner's limit in pages, as of its last command
 * @pds: One for each device that it has used
 * @ids: The connections that user space knows
 * @nr_ids: How many
 * @last_id: Only grows
 * @live: Connections whose teardown has not finished
 * @backlog: Those of them that wait for an ACCEPT entry
 * @nr_backlog: How many
 * @accepts: ACCEPT entries that wait for a caller
 * @finished: Entries to complete once @lock is dropped
 * @nr_keys: In all of @pds
 * @nr_doomed: Keys that a revocation is waiting for
 */
struct zcoll_rdma {
	struct kref ref;
	struct list_head node;
	unsigned long context;
	struct zcoll_traffic traffic;
	const struct cred *cred;
	struct rdma_cm_id *listener;
	u8 secret[sizeof_field(struct zcoll_hello, secret)];
	wait_queue_head_t wait;

	struct mutex lock; /* see above */
	unsigned long memlock;
	struct list_head pds;
	struct xarray ids;
	unsigned int nr_ids;
	u32 last_id;
	struct list_head live;
	struct list_head backlog;
	unsigned int nr_backlog;
	struct list_head accepts;
	struct list_head finished;
	unsigned int nr_keys;
	unsigned int nr_doomed;
};

/**
 * struct zcoll_pd - lasts until its context leaves or its device is removed
 * @rdma: The owner
 * @nic: The device
 * @ib: The protection domain
 * @node: In &zcoll_rdma.pds
 * @nr_users: Connections
 * @key_pages: The size of the pieces into which keys divide a region
 * @keys: By the page offset of their first place
 */
struct zcoll_pd {
	struct zcoll_rdma *rdma;
	struct zcoll_nic *nic;
	struct ib_pd *ib;
	struct list_head node;
	unsigned int nr_users;
	unsigned int key_pages;
	struct xarray keys;
};

/* Notes for a connection's worker. */
enum zcoll_note {
	ZCOLL_NOTE_CALL,
	ZCOLL_NOTE_ADDRESS,
	ZCOLL_NOTE_ROUTE,
	ZCOLL_NOTE_ACCEPT,
	ZCOLL_NOTE_FIRST_PACKET,
	ZCOLL_NOTE_ESTABLISHED,
	ZCOLL_NOTE_STOP, /* never cleared */
};

union zcoll_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/**
 * struct zcoll_conn - a connection
 * @ref: Held by &zcoll_rdma.ids, by &zcoll_rdma.live, and by @work while pending
 * @rdma: The owner; holds a reference
 * @work: The worker
 * @notes: Bits of &enum zcoll_note
 * @error: The first cause of failure that is known; final once @dead is set
 * @gone: Teardown has finished, and has completed the entries
 * @view: Under the spinlock of &zcoll_rdma.ids
 * @cm: Only the worker uses it, and destroys it
 * @cq: Likewise
 * @passive: The other end called
 * @hello: What the caller says
 * @source: Of a call that we make
 * @address: Likewise
 * @reads_in: RDMA reads that the other end may have outstanding
 * @reads_out: And that we may
 * @max_message: The most that the port moves in one work request
 * @id: 0 while it is in the backlog. From here on, under &zcoll_rdma.lock.
 * @live: In &zcoll_rdma.live
 * @backlog: In &zcoll_rdma.backlog, or empty
 * @pd: Set before @qp
 * @qp: Nothing is posted to it once ZCOLL_NOTE_STOP is set
 * @established: The send queue may be used
 * @dead: The device is done with it, and it takes no more entries
 * @entries: All that have not finished
 * @sends: Those that wait for the send queue, in order
 * @receives: Those that wait for @qp to exist, in order
 * @watchers: ESTABLISH entries
 * @posted: Each &struct zcoll_post that the device has
 * @nr_awaited: Completions that the device owes for them
 * @send_room: Free places in the send queue
 * @nr_reads: Steps of reads in @posted
 * @nr_registrations: Registrations of keys in @posted
 * @nr_receives: RECV entries in @entries
 */
struct zcoll_conn {
	struct kref ref;
	struct zcoll_rdma *rdma;
	struct work_struct work;
	unsigned long notes;
	int error;
	struct completion gone;
	struct zcoll_conn_view view;

	struct rdma_cm_id *cm;
	struct ib_cq *cq;
	bool passive;
	struct zcoll_hello hello;
	union zcoll_address source;
	union zcoll_address address;
	u8 reads_in;
	u8 reads_out;
	u32 max_message;

	u32 id;
	struct list_head live;
	struct list_head backlog;
	struct zcoll_pd *pd;
	struct ib_qp *qp;
	bool established;
	bool dead;
	struct list_head entries;
	struct list_head sends;
	struct list_head receives;
	struct list_head watchers;
	struct list_head posted;
	unsigned int nr_awaited;
	unsigned int send_room;
	unsigned int nr_reads;
	unsigned int nr_registrations;
	unsigned int nr_receives;
};

/**
 * struct zcoll_post - a chain of work requests, of which the last is signalled
 * @cqe: Its address is the last one's id; the others have none
 * @node: In &zcoll_conn.posted
 * @entry: What it is for
 * @slots: The places that it takes in the send queue; 0 for a receive
 * @end: Releases it. With @wc, it succeeded. Without, the connection is being
 *       torn down, which will finish @entry.
 */
struct zcoll_post {
	struct ib_cqe cqe;
	struct list_head node;
	struct zcoll_entry *entry;
	unsigned int slots;
	void (*end)(struct zcoll_post *post, const struct ib_wc *wc);
};

/**
 * struct zcoll_entry - a request with one of our opcodes; under &zcoll_rdma.lock
 * @req: The request
 * @rdma: Its context's
 * @conn: Valid until it has finished; NULL for ACCEPT
 * @region: Holds the local range, if it has one
 * @node: In &zcoll_conn.entries
 * @queue: In the list in which it waits, or empty
 * @nr_posts: What the device has of it
 * @finished: It is in &zcoll_rdma.finished, or beyond
 * @result: Once it has finished, or a READ has been cut short
 * @post: For all but READ, which has one a step
 * @offset: READ: how much has been posted
 * @key: EXPORT: what it is registering
 * @nr_sg: SEND and RECV: entries in @sg
 * @sg: The message
 */
struct zcoll_entry {
	struct zcoll_request req;
	struct zcoll_rdma *rdma;
	struct zcoll_conn *conn;
	struct zcoll_region *region;
	struct list_head node;
	struct list_head queue;
	unsigned int nr_posts;
	bool finished;
	int result;
	struct zcoll_post post;
	u32 offset;
	struct zcoll_key *key;
	unsigned int nr_sg;
	struct scatterlist sg[ZCOLL_MESSAGE_PAGES];
};

static inline bool zcoll_conn_stopping(const struct zcoll_conn *conn)
{
	return test_bit(ZCOLL_NOTE_STOP, &conn->notes);
}

/* rdma_device.c */
struct zcoll_rdma *zcoll_rdma_of(struct zcoll_context *ctx);
struct zcoll_rdma *zcoll_rdma_prepare(struct zcoll_context *ctx);
void zcoll_rdma_put(struct zcoll_rdma *rdma);
int zcoll_pd_attach(struct zcoll_conn *conn);
void zcoll_pd_detach(struct zcoll_conn *conn);
unsigned int zcoll_sg_fill(struct ib_device *ib, struct scatterlist *sg,
			   struct zcoll_region *region, u64 place, u32 length);

/* rdma_connection.c */
struct zcoll_conn *zcoll_conn_create(struct zcoll_rdma *rdma,
				     struct rdma_cm_id *cm);
int zcoll_conn_admit(struct zcoll_conn *conn);
void zcoll_conn_kick(struct zcoll_conn *conn);
void zcoll_conn_note(struct zcoll_conn *conn, enum zcoll_note note);
void zcoll_conn_fail(struct zcoll_conn *conn, int err);
void zcoll_conn_destroy_all(struct zcoll_rdma *rdma);

/* rdma_listen.c */
int zcoll_accept_start(struct zcoll_entry *entry);

/* rdma_queue.c */
int zcoll_queue_create(struct zcoll_conn *conn);
bool zcoll_queue_poll(struct zcoll_conn *conn);
void zcoll_queue_drain(struct zcoll_conn *conn);
void zcoll_queue_destroy(struct zcoll_conn *conn);
void zcoll_queue_send(struct zcoll_post *post, const struct ib_send_wr *wr);
void zcoll_queue_receive(struct zcoll_post *post, const struct ib_recv_wr *wr);

/* rdma_view.c */
void zcoll_view_calling(struct zcoll_conn *conn);
void zcoll_view_routed(struct zcoll_conn *conn);
void zcoll_view_changed(struct zcoll_conn *conn, int err);
void zcoll_view_moved(struct zcoll_conn *conn, u32 sent, u32 read);

/* rdma_entry.c */
void zcoll_rdma_unlock(struct zcoll_rdma *rdma);
void zcoll_entry_finish(struct zcoll_entry *entry, int result);
void zcoll_entries_advance(struct zcoll_conn *conn);

/*
 * These give the first entry of a queue to the device. They take it off the
 * queue unless it has more to give, and return false if it must wait for room.
 */

/* rdma_transfer.c */
bool zcoll_send_post(struct zcoll_entry *entry);
bool zcoll_receive_post(struct zcoll_entry *entry);
bool zcoll_read_post(struct zcoll_entry *entry);

/* rdma_key.c */
bool zcoll_export_post(struct zcoll_entry *entry);
bool zcoll_export_known(struct zcoll_entry *entry);
void zcoll_keys_init(struct zcoll_pd *pd);
void zcoll_keys_destroy(struct zcoll_pd *pd);

#endif /* ZCOLL_RDMA_CORE_H */
