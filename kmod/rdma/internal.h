/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The objects that the files of rdma/ share, and the calls between those files.
 *
 * Each connection has one worker, which sets it up, polls its completion queue
 * and tears it down; poll.c lets a waiting task do the polling instead. The
 * connection's callbacks from rdma_cm and from the device only raise an event for
 * the worker, and take no lock. The listener's callback does take
 * &zcoll_rdma.lock, for a peer that knows the secret, so no holder of that lock
 * may wait for rdma_cm.
 *
 * A call that creates or destroys an object of a device can sleep indefinitely.
 * So only that device's own workers make such calls, and they hold none of our
 * locks meanwhile. A task that waits for them can be killed: the objects that
 * they have yet to destroy keep their pages, their charges and the module.
 */
#ifndef ZCOLL_RDMA_INTERNAL_H
#define ZCOLL_RDMA_INTERNAL_H

#include <linux/completion.h>
#include <linux/scatterlist.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "rdmaif/rdmaif.h"

#ifndef ZCOLL_HAVE_RDMA_SET_MIN_RNR_TIMER
#define rdma_set_min_rnr_timer(id, timer) ((void)(id), (void)(timer))
#endif

/* Limits for one context. */
#define ZCOLL_MAX_CONNECTIONS 4096
#define ZCOLL_MAX_BACKLOG 1024
/* A device whose keys are smaller allows more, to cover as much memory. */
#define ZCOLL_MAX_KEYS 16384
/* The most pages in a key. Drivers allocate an MR's page list contiguously. */
#define ZCOLL_KEY_PAGES 4096U

/* The rdma cgroup counts two objects for a connection: its QP and its CQ. */
#define ZCOLL_CONNECTION_OBJECTS 2

/* The most work requests, and steps of reads, in flight on one connection. */
#define ZCOLL_SEND_DEPTH 128
#define ZCOLL_READ_DEPTH 8

/* The pages that a message can touch. */
#define ZCOLL_MESSAGE_PAGES \
	((int)DIV_ROUND_UP(ZCOLL_MAX_MESSAGE_BYTES, PAGE_SIZE) + 1)

/**
 * struct zcoll_nic - an RDMA device
 * @ib: The device
 * @wq: Runs the set-up and the polling of its connections
 * @teardown_wq: Destroys its objects. That can take long, and must not use up @wq.
 * @charges: All rdma cgroup charges on this device; see charge.c
 * @removing: Its removal has begun; read it with READ_ONCE()
 * @nr_users: References, for which its removal waits
 */
struct zcoll_nic {
	struct ib_device *ib;
	struct workqueue_struct *wq;
	struct workqueue_struct *teardown_wq;
	struct list_head charges;
	bool removing;
	atomic_t nr_users;
};

/**
 * struct zcoll_rdma - a context's listener, connections and keys
 * @ref: Held by the context until it is closed, by each connection, and once
 *       for all @users
 * @users: The context until it leaves, and what must be destroyed after that:
 *         the listener, connections in @live and protection domains
 * @left: Completed when no @users remain
 * @allowed: A cgroup charge for each device that it may use
 * @node: In zcoll_rdmas
 * @context: The owner's id
 * @counts: Totals of all its connections, past ones too; under the spinlock of
 *          @ids
 * @cred: Its user is charged for the connections
 * @listener: Set once, under &zcoll_context.lock and @lock
 * @unlisten: Destroys @listener
 * @secret: What a peer must present to the listener
 * @lease: Ends @polling if no task has polled for a while
 * @wait: Woken when @nr_revoking reaches 0
 * @lock: Guards the fields below, and the objects that they lead to. Never held
 *        across a fault, nor while waiting for a peer, a device or rdma_cm.
 * @leaving: The context has left
 * @polling: A task polls the completion queues, so workers do not arm them
 * @polled: It has done so since @lease was last queued
 * @memlock: The owner's RLIMIT_MEMLOCK in pages, as of its last LISTEN or
 *           CONNECT
 * @pds: A protection domain for each device that it has used
 * @ids: The connections that user space knows
 * @nr_ids: Entries in @ids
 * @last_id: The last connection id given out. Ids are not reused.
 * @live: Connections whose teardown has not finished
 * @backlog: Those of @live that wait for an ACCEPT entry
 * @nr_backlog: Entries in @backlog
 * @last_req_seq: How many connect requests have ever entered @backlog; may be
 *                read without the lock
 * @accepts_due: Connections whose deferred rdma_accept() is due at the end of
 *               this doorbell
 * @accepts: ACCEPT entries that wait for a connect request
 * @finished: Entries to complete once @lock is dropped
 * @key_weight: The sum of &zcoll_pd.key_weight over all keys
 * @revoked_keys: Keys that are to be destroyed, until they are
 * @revoking: The region whose keys an ioctl is waiting for, or NULL
 * @nr_revoking: Keys of @revoking in @revoked_keys
 */
struct zcoll_rdma {
	struct kref ref;
	refcount_t users;
	struct completion left;
	struct list_head allowed;
	struct list_head node;
	unsigned long context;
	struct zcoll_byte_counts counts;
	const struct cred *cred;
	struct rdma_cm_id *listener;
	struct work_struct unlisten;
	u8 secret[sizeof_field(struct zcoll_hello, secret)];
	struct delayed_work lease;
	wait_queue_head_t wait;

	struct mutex lock; /* see above */
	bool leaving;
	bool polling;
	bool polled;
	unsigned long memlock;
	struct list_head pds;
	struct xarray ids;
	unsigned int nr_ids;
	u32 last_id;
	struct list_head live;
	struct list_head backlog;
	unsigned int nr_backlog;
	u64 last_req_seq;
	struct list_head accepts_due;
	struct list_head accepts;
	struct list_head finished;
	unsigned long key_weight;
	struct list_head revoked_keys;
	struct zcoll_region *revoking;
	unsigned int nr_revoking;
};

/**
 * struct zcoll_pd - a context's protection domain on one device, and its keys
 * @rdma: The owner. The PD lasts until that leaves or the device is removed.
 * @nic: The device
 * @ib: The protection domain
 * @node: In &zcoll_rdma.pds, until it is @retired
 * @nr_users: Connections that use it
 * @key_pages: The size of the pieces into which keys divide a region
 * @key_weight: The most pages that a key of this device could cover
 * @mr_page_size: The unit of an MR's page list
 * @keys: Indexed by the page offset of their first place
 * @dead_keys: No longer in @keys, and waiting for @work
 * @work: Destroys @dead_keys, and the protection domain once it is @retired
 * @busy: @work is queued or running, and will see what is added to @dead_keys
 * @retired: It has no users, and cannot be found
 */
struct zcoll_pd {
	struct zcoll_rdma *rdma;
	struct zcoll_nic *nic;
	struct ib_pd *ib;
	struct list_head node;
	unsigned int nr_users;
	unsigned int key_pages;
	unsigned int key_weight;
	unsigned int mr_page_size;
	struct xarray keys;
	struct list_head dead_keys;
	struct work_struct work;
	bool busy;
	bool retired;
};

/* Events for a connection's worker. */
enum zcoll_conn_event {
	ZCOLL_EVENT_CONNECT,
	ZCOLL_EVENT_ADDRESS,
	ZCOLL_EVENT_ROUTE,
	ZCOLL_EVENT_ACCEPT,
	ZCOLL_EVENT_FIRST_PACKET,
	ZCOLL_EVENT_ESTABLISHED,
	ZCOLL_EVENT_ACCEPT_RAISED, /* ACCEPT has been raised; never cleared */
	ZCOLL_EVENT_STOP, /* never cleared */
};

union zcoll_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/**
 * struct zcoll_conn - a connection
 * @ref: Held by &zcoll_rdma.ids, by &zcoll_rdma.live, and once for all @kicks
 * @rdma: The owner; holds a reference
 * @work: The connection's worker
 * @wq: Where @work runs. Only the worker changes it.
 * @kicks: Requests to run that the worker has not yet served. Whoever raises
 *         this from 0 queues @work, so it never runs twice at once, even as @wq
 *         changes.
 * @accept_work: Raises ZCOLL_EVENT_ACCEPT if @defer_accept was set
 * @charges: The rdma cgroup's charges for @qp and @cq
 * @events: Pending events, as bits of &enum zcoll_conn_event
 * @error: The first cause of failure that is known; final once @dead is set
 * @torn_down: Completed when teardown has finished and has completed the entries
 * @info: What monitors see; under the spinlock of &zcoll_rdma.ids
 * @cm: The rdma_cm id. Only the worker uses and destroys it.
 * @cq: The completion queue. Only the worker creates, arms and destroys it. It
 *      is polled under &zcoll_rdma.lock.
 * @passive: The peer connected to our listener
 * @req_device: The device on which its request arrived; only for comparing
 * @req_seq: The number of that request within the context, from 1
 * @hello: The private data of the connect request
 * @flags: The ZCOLL_CONNECT_* flags of an active connection
 * @source: The local address of an active connection
 * @address: The remote address of an active connection
 * @reads_in: RDMA reads that the peer may have outstanding
 * @reads_out: RDMA reads that we may have outstanding
 * @max_message: The most bytes that the port moves in one work request
 * @id: 0 while it is in the backlog. This and the fields below are under
 *      &zcoll_rdma.lock.
 * @live: In &zcoll_rdma.live
 * @backlog: In &zcoll_rdma.backlog, or empty
 * @due: In &zcoll_rdma.accepts_due, or empty
 * @defer_accept: Its rdma_accept() must wait for the first entries that use it
 * @nic: Its device, once the worker knows that; holds a reference
 * @pd: Set before @qp
 * @qp: Nothing is posted to it once ZCOLL_EVENT_STOP is set
 * @established: The send queue may be used
 * @unarmed: The worker has left @cq unarmed, for &zcoll_rdma.polling
 * @dead: The device is done with it, and it takes no more entries
 * @entries: All entries that have not finished
 * @sends: Entries that wait for the send queue, in order
 * @receives: Entries that wait for @qp to exist, in order
 * @establishes: ESTABLISH entries that wait for @established
 * @posted: Each &struct zcoll_wr_chain that is posted and has not ended
 * @nr_awaited: Completions still expected for @posted
 * @send_room: Free slots in the send queue
 * @nr_reads: Steps of reads in @posted
 * @nr_registrations: Registrations of keys in @posted
 * @nr_receives: RECV entries in @entries
 * @mr_wanted: The pages of the MR that the first of @sends waits for, or 0
 * @mr: An MR or an error, while the worker offers it to that entry
 * @mr_pages: The pages that @mr can hold
 */
struct zcoll_conn {
	struct kref ref;
	struct zcoll_rdma *rdma;
	struct work_struct work;
	struct workqueue_struct *wq;
	atomic_long_t kicks;
	struct delayed_work accept_work;
	struct list_head charges;
	unsigned long events;
	int error;
	struct completion torn_down;
	struct zcoll_conn_info info;

	struct rdma_cm_id *cm;
	struct ib_cq *cq;
	bool passive;
	const struct ib_device *req_device;
	u64 req_seq;
	struct zcoll_hello hello;
	u32 flags;
	union zcoll_address source;
	union zcoll_address address;
	u8 reads_in;
	u8 reads_out;
	u32 max_message;

	u32 id;
	struct list_head live;
	struct list_head backlog;
	struct list_head due;
	bool defer_accept;
	struct zcoll_nic *nic;
	struct zcoll_pd *pd;
	struct ib_qp *qp;
	bool established;
	bool unarmed;
	bool dead;
	struct list_head entries;
	struct list_head sends;
	struct list_head receives;
	struct list_head establishes;
	struct list_head posted;
	unsigned int nr_awaited;
	unsigned int send_room;
	unsigned int nr_reads;
	unsigned int nr_registrations;
	unsigned int nr_receives;
	unsigned int mr_wanted;
	struct ib_mr *mr;
	unsigned int mr_pages;
};

/**
 * struct zcoll_wr_chain - a chain of work requests, of which the last is signalled
 * @cqe: The wr_cqe of the last work request; the others have none
 * @node: In &zcoll_conn.posted
 * @entry: The entry that it belongs to
 * @slots: The slots that it takes in the send queue; 0 for a receive
 * @end: Releases the chain. If @wc is set, the chain succeeded. Otherwise the
 *       connection is being torn down, which will finish @entry.
 */
struct zcoll_wr_chain {
	struct ib_cqe cqe;
	struct list_head node;
	struct zcoll_entry *entry;
	unsigned int slots;
	void (*end)(struct zcoll_wr_chain *chain, const struct ib_wc *wc);
};

/**
 * struct zcoll_entry - a request with an RDMA opcode; under &zcoll_rdma.lock
 * @req: The request
 * @rdma: The RDMA state of its context
 * @conn: Valid until it has finished; NULL for ACCEPT
 * @region: Holds the local range, if it has one
 * @node: In &zcoll_conn.entries
 * @queue: In the list in which it waits, or empty
 * @nr_chains: Its chains in &zcoll_conn.posted
 * @finished: It is in &zcoll_rdma.finished, or has left that list to complete
 * @result: Set once it has finished, or a READ has been cut short
 * @chain: Its work request. A READ has a chain for each step instead.
 * @offset: READ: the bytes that have been posted
 * @key: EXPORT: the key that it is registering
 * @charges: ACCEPT and EXPORT: cgroup charges for the objects that it may create
 * @seen_req_seq: ACCEPT: &zcoll_rdma.last_req_seq, read before its submitter's
 *                access to the devices was checked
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
	unsigned int nr_chains;
	bool finished;
	int result;
	struct zcoll_wr_chain chain;
	u32 offset;
	struct zcoll_key *key;
	struct list_head charges;
	u64 seen_req_seq;
	unsigned int nr_sg;
	struct scatterlist sg[ZCOLL_MESSAGE_PAGES];
};

static inline bool zcoll_conn_stopping(const struct zcoll_conn *conn)
{
	return test_bit(ZCOLL_EVENT_STOP, &conn->events);
}

static inline struct zcoll_rdma *zcoll_rdma_of(struct zcoll_context *ctx)
{
	/* Pairs with the release in zcoll_rdma_create(). */
	return smp_load_acquire(&ctx->rdma);
}

/* Queues the worker of @pd, which has a key to destroy or has been retired. */
static inline void zcoll_pd_kick(struct zcoll_pd *pd)
{
	lockdep_assert_held(&pd->rdma->lock);
	if (!pd->busy)
		queue_work(pd->nic->teardown_wq, &pd->work);
	pd->busy = true;
}

/* Each file calls only files that are listed before it. */

/* nic.c */

/* For calls to rdma_cm that belong to no particular device. */
extern struct workqueue_struct *zcoll_cm_wq;

int zcoll_nic_publish(struct zcoll_nic *nic);
void zcoll_nic_unpublish(struct zcoll_nic *nic);
struct zcoll_nic *zcoll_nic_get(const struct ib_device *ib);
struct zcoll_nic *zcoll_nic_get_by_name(const char *name);
struct zcoll_nic *zcoll_nic_next(struct zcoll_nic *last);
void zcoll_nic_put(struct zcoll_nic *nic);
bool zcoll_nic_usable(const struct zcoll_nic *nic);
bool zcoll_is_device(const struct kobject *kobj);
unsigned int zcoll_mr_page_size(const struct ib_device_attr *attr);
unsigned int zcoll_key_max_pages(const struct ib_device_attr *attr);
unsigned int zcoll_sg_fill(struct ib_device *ib, struct scatterlist *sg,
			   struct zcoll_region *region, u64 place, u32 length);

/* charge.c */
int zcoll_charge_device(struct list_head *allowed, struct zcoll_nic *nic);
int zcoll_charge_objects(struct list_head *owner, struct zcoll_rdma *rdma,
			 unsigned int count);
bool zcoll_charges_include(const struct list_head *owner,
			   const struct ib_device *ib);
void zcoll_charges_move(struct list_head *to, struct list_head *from);
void zcoll_charges_drop_except(struct list_head *owner,
			       const struct ib_device *ib);
void zcoll_nic_uncharge(struct zcoll_nic *nic);

static inline void zcoll_charges_drop(struct list_head *owner)
{
	zcoll_charges_drop_except(owner, NULL);
}

/* access.c */
unsigned int zcoll_access_count(void);
int zcoll_access_update(struct zcoll_rdma *rdma);

/* info.c */
void zcoll_info_set_peer(struct zcoll_conn *conn);
void zcoll_info_set_route(struct zcoll_conn *conn);
void zcoll_info_set_state(struct zcoll_conn *conn, int err);
void zcoll_info_add_bytes(struct zcoll_conn *conn, u32 sent, u32 read);
u32 zcoll_rdma_totals(struct zcoll_context *ctx,
		      struct zcoll_byte_counts *counts);
bool zcoll_rdma_get_info(struct zcoll_context *ctx, unsigned long *id,
			 struct zcoll_conn_info *info);

/* event.c */
void zcoll_conn_kick(struct zcoll_conn *conn);
void zcoll_conn_raise(struct zcoll_conn *conn, enum zcoll_conn_event event);
void zcoll_conn_fail(struct zcoll_conn *conn, int err);

/* entry.c */
void zcoll_rdma_unlock(struct zcoll_rdma *rdma);
void zcoll_entry_finish(struct zcoll_entry *entry, int result);

/* wr.c */
void zcoll_wr_chain_send(struct zcoll_wr_chain *chain,
			 const struct ib_send_wr *wr);
void zcoll_wr_chain_recv(struct zcoll_wr_chain *chain,
			 const struct ib_recv_wr *wr);
void zcoll_wr_chain_end(struct zcoll_wr_chain *chain, const struct ib_wc *wc);

/*
 * The four *_post() functions post the entry at the head of one of a connection's
 * lists. They remove it from the list unless a part remains to be posted, and
 * return false if it must wait for room.
 */

/* transfer.c */
bool zcoll_send_post(struct zcoll_entry *entry);
bool zcoll_receive_post(struct zcoll_entry *entry);
bool zcoll_read_post(struct zcoll_entry *entry);

/* key.c */
bool zcoll_export_post(struct zcoll_entry *entry);
bool zcoll_export_known(struct zcoll_entry *entry);
void zcoll_keys_init(struct zcoll_pd *pd);
void zcoll_keys_retire(struct zcoll_pd *pd);
void zcoll_keys_reap(struct zcoll_pd *pd);
void zcoll_rdma_revoke(struct zcoll_region *region);

/* post.c */
void zcoll_entries_advance(struct zcoll_conn *conn);

/* qp.c */
int zcoll_qp_create(struct zcoll_conn *conn);
bool zcoll_cq_reap_locked(struct zcoll_conn *conn);
bool zcoll_cq_poll(struct zcoll_conn *conn);
void zcoll_qp_drain(struct zcoll_conn *conn);
void zcoll_qp_destroy(struct zcoll_conn *conn);

/* poll.c */
void zcoll_poll_init(struct zcoll_rdma *rdma);
void zcoll_rdma_poll(struct zcoll_context *ctx);
void zcoll_rdma_stop_polling(struct zcoll_context *ctx);

/* context.c */
extern struct mutex zcoll_rdmas_lock;
extern struct list_head zcoll_rdmas;

struct zcoll_rdma *zcoll_rdma_prepare(struct zcoll_context *ctx);
void zcoll_rdma_put(struct zcoll_rdma *rdma);
struct zcoll_rdma *zcoll_rdma_use(struct zcoll_rdma *rdma);
void zcoll_rdma_unuse(struct zcoll_rdma *rdma);

/* pd.c */
struct zcoll_pd *zcoll_pd_find(struct zcoll_rdma *rdma,
			       const struct zcoll_nic *nic);
int zcoll_pd_attach(struct zcoll_conn *conn);
void zcoll_pd_detach(struct zcoll_conn *conn);
void zcoll_pd_retire(struct zcoll_pd *pd);

/* connection.c */
struct zcoll_conn *zcoll_conn_create(struct zcoll_rdma *rdma,
				     struct rdma_cm_id *cm);
int zcoll_conn_admit(struct zcoll_conn *conn);
void zcoll_conn_destroy_all(struct zcoll_rdma *rdma);
int zcoll_cmd_rdma_connect(struct zcoll_cmd *cmd);
int zcoll_cmd_rdma_destroy(struct zcoll_cmd *cmd);

/* listen.c */
bool zcoll_accept_prepare(struct zcoll_entry *entry, struct zcoll_rdma *rdma);
int zcoll_accept_start(struct zcoll_entry *entry);
void zcoll_accept_flush(struct zcoll_context *ctx);
void zcoll_listener_stop(struct zcoll_rdma *rdma);
int zcoll_cmd_rdma_listen(struct zcoll_cmd *cmd);

/* ops.c */
const struct zcoll_request_ops *zcoll_rdma_request_ops(u16 opcode);

#endif /* ZCOLL_RDMA_INTERNAL_H */
