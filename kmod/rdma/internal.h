/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The objects behind connections, and the calls between the rdma_*.c files.
 *
 * Each connection has one worker, which sets it up, polls its completion queue
 * and tears it down. Its callbacks from rdma_cm and from the device only leave it
 * a note, and take no lock. The listener's callback does take &zcoll_rdma.lock,
 * for a caller that knows the secret, so no holder of that may wait for rdma_cm.
 *
 * A call that makes or destroys an object of a device can sleep without end. So
 * only that device's own workers make such calls, and they hold no lock of ours
 * meanwhile. A task that waits for them can be killed: what they have yet to
 * destroy keeps its pages, its charges and the module.
 */
#ifndef ZCOLL_RDMA_INTERNAL_H
#define ZCOLL_RDMA_INTERNAL_H

#include <linux/completion.h>
#include <linux/scatterlist.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "rdma.h"

/* Of one context. */
#define ZCOLL_MAX_CONNECTIONS 4096
#define ZCOLL_MAX_BACKLOG 1024
/* More on a device whose keys are smaller, to cover as much memory. */
#define ZCOLL_MAX_KEYS 16384
/* Drivers allocate an MR's page list in one piece. */
#define ZCOLL_KEY_PAGES 4096U

/* What the rdma cgroup counts of a connection: a queue pair and its CQ. */
#define ZCOLL_CONNECTION_OBJECTS 2

/* Of one connection: work requests, and steps of reads, that the device has. */
#define ZCOLL_SEND_DEPTH 128
#define ZCOLL_READ_DEPTH 8

/* The pages that a message can touch. */
#define ZCOLL_MESSAGE_PAGES \
	((int)DIV_ROUND_UP(ZCOLL_MAX_MESSAGE_BYTES, PAGE_SIZE) + 1)

/**
 * struct zcoll_nic - an RDMA device
 * @ib: The device
 * @wq: Sets its connections up, and polls them
 * @teardown_wq: Destroys its objects. That can take long, and must not use up @wq.
 * @charges: See rdma_charge.c
 * @gone: Its removal has begun; read it with READ_ONCE()
 * @nr_users: References, for which its removal waits
 */
struct zcoll_nic {
	struct ib_device *ib;
	struct workqueue_struct *wq;
	struct workqueue_struct *teardown_wq;
	struct list_head charges;
	bool gone;
	atomic_t nr_users;
};

/**
 * struct zcoll_rdma - a context's listener, connections and keys
 * @ref: Held by the context until it is closed, by each connection, and once
 *       for all @users
 * @users: The context until it leaves, and what must be destroyed after that:
 *         the listener, connections in @live and protection domains
 * @left: No @users remain
 * @permits: Charges, on the devices that it may use
 * @node: In the list of all, for a device's removal
 * @context: The owner's id
 * @traffic: Of all its connections, past ones too; under the spinlock of @ids
 * @cred: Its user is charged for the connections
 * @listener: Set once, under &zcoll_context.lock and @lock
 * @unlisten: Destroys @listener
 * @secret: The listener's
 * @wait: Woken when @nr_revoking reaches 0
 * @lock: Guards the fields below, and all that hangs from them. Never held
 *        across a fault, nor while waiting for a peer, a device or rdma_cm.
 * @leaving: The context has left
 * @memlock: The owner's limit in pages, as of its last command
 * @pds: One for each device that it has used
 * @ids: The connections that user space knows
 * @nr_ids: How many
 * @last_id: Only grows
 * @live: Connections whose teardown has not finished
 * @backlog: Those of them that wait for an ACCEPT entry
 * @nr_backlog: How many
 * @nr_calls: Callers that have ever entered @backlog; others may peek
 * @answers: Accepted connections to answer at the end of this doorbell
 * @accepts: ACCEPT entries that wait for a caller
 * @finished: Entries to complete once @lock is dropped
 * @key_weight: The sum of &zcoll_pd.key_weight over all keys
 * @doomed: Keys that are to be destroyed, until they are
 * @revoking: The region whose keys a command is waiting for, or NULL
 * @nr_revoking: Its keys in @doomed
 */
struct zcoll_rdma {
	struct kref ref;
	refcount_t users;
	struct completion left;
	struct list_head permits;
	struct list_head node;
	unsigned long context;
	struct zcoll_traffic traffic;
	const struct cred *cred;
	struct rdma_cm_id *listener;
	struct work_struct unlisten;
	u8 secret[sizeof_field(struct zcoll_hello, secret)];
	wait_queue_head_t wait;

	struct mutex lock; /* see above */
	bool leaving;
	unsigned long memlock;
	struct list_head pds;
	struct xarray ids;
	unsigned int nr_ids;
	u32 last_id;
	struct list_head live;
	struct list_head backlog;
	unsigned int nr_backlog;
	u64 nr_calls;
	struct list_head answers;
	struct list_head accepts;
	struct list_head finished;
	unsigned long key_weight;
	struct list_head doomed;
	struct zcoll_region *revoking;
	unsigned int nr_revoking;
};

/**
 * struct zcoll_pd - lasts until its context leaves or its device is removed
 * @rdma: The owner
 * @nic: The device
 * @ib: The protection domain
 * @node: In &zcoll_rdma.pds, until it is @retired
 * @nr_users: Connections
 * @key_pages: The size of the pieces into which keys divide a region
 * @key_weight: The most pages that a key of this device could cover
 * @mr_page_size: The unit of an MR's page list
 * @keys: By the page offset of their first place
 * @dead_keys: No longer in @keys, and waiting for @work
 * @work: Destroys those, and in the end the protection domain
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

/* Notes for a connection's worker. */
enum zcoll_note {
	ZCOLL_NOTE_CALL,
	ZCOLL_NOTE_ADDRESS,
	ZCOLL_NOTE_ROUTE,
	ZCOLL_NOTE_ACCEPT,
	ZCOLL_NOTE_FIRST_PACKET,
	ZCOLL_NOTE_ESTABLISHED,
	ZCOLL_NOTE_ANSWERED, /* ZCOLL_NOTE_ACCEPT has been left; never cleared */
	ZCOLL_NOTE_STOP, /* never cleared */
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
 * @work: The worker
 * @wq: Where it runs. Only the worker changes it.
 * @kicks: Requests to run that it has not yet served. Whoever raises this from 0
 *         queues it, so it runs once at a time even as @wq changes.
 * @answer: Leaves ZCOLL_NOTE_ACCEPT, where that is put off
 * @charges: For its queues
 * @notes: Bits of &enum zcoll_note
 * @error: The first cause of failure that is known; final once @dead is set
 * @gone: Teardown has finished, and has completed the entries
 * @view: Under the spinlock of &zcoll_rdma.ids
 * @cm: Only the worker uses it, and destroys it
 * @cq: Likewise
 * @passive: The other end called
 * @called: The device on which it did; only for comparing
 * @call: Its number among the context's callers, from 1
 * @hello: What the caller says
 * @source: Of a call that we make
 * @address: Likewise
 * @reads_in: RDMA reads that the other end may have outstanding
 * @reads_out: And that we may
 * @max_message: The most that the port moves in one work request
 * @id: 0 while it is in the backlog. From here on, under &zcoll_rdma.lock.
 * @live: In &zcoll_rdma.live
 * @backlog: In &zcoll_rdma.backlog, or empty
 * @due: In &zcoll_rdma.answers, or empty
 * @answer_late: Once accepted, it is to wait for its first entries
 * @nic: Its device, once the worker knows that; holds a reference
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
 * @mr_wanted: The pages of the MR that the first of @sends waits for, or 0
 * @mr: An MR or an error, while the worker offers it to that entry
 * @mr_pages: What it was made for
 */
struct zcoll_conn {
	struct kref ref;
	struct zcoll_rdma *rdma;
	struct work_struct work;
	struct workqueue_struct *wq;
	atomic_long_t kicks;
	struct delayed_work answer;
	struct list_head charges;
	unsigned long notes;
	int error;
	struct completion gone;
	struct zcoll_conn_view view;

	struct rdma_cm_id *cm;
	struct ib_cq *cq;
	bool passive;
	const struct ib_device *called;
	u64 call;
	struct zcoll_hello hello;
	union zcoll_address source;
	union zcoll_address address;
	u8 reads_in;
	u8 reads_out;
	u32 max_message;

	u32 id;
	struct list_head live;
	struct list_head backlog;
	struct list_head due;
	bool answer_late;
	struct zcoll_nic *nic;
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
	unsigned int mr_wanted;
	struct ib_mr *mr;
	unsigned int mr_pages;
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
 * @charges: ACCEPT and EXPORT: for what they may make
 * @calls_seen: ACCEPT: &zcoll_rdma.nr_calls, before its submitter's access to
 *              the devices was checked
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
	struct list_head charges;
	u64 calls_seen;
	unsigned int nr_sg;
	struct scatterlist sg[ZCOLL_MESSAGE_PAGES];
};

static inline bool zcoll_conn_stopping(const struct zcoll_conn *conn)
{
	return test_bit(ZCOLL_NOTE_STOP, &conn->notes);
}

static inline struct zcoll_rdma *zcoll_rdma_of(struct zcoll_context *ctx)
{
	/* Pairs with the release in zcoll_rdma_create(). */
	return smp_load_acquire(&ctx->rdma);
}

/* It has a key to destroy, or has been retired. */
static inline void zcoll_pd_kick(struct zcoll_pd *pd)
{
	lockdep_assert_held(&pd->rdma->lock);
	if (!pd->busy)
		queue_work(pd->nic->teardown_wq, &pd->work);
	pd->busy = true;
}

/* Each file calls only files that are listed before it. */

/* nic.c */

/* For dealings with rdma_cm that belong to no one device. */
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
int zcoll_charge_device(struct list_head *permits, struct zcoll_nic *nic);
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
void zcoll_view_calling(struct zcoll_conn *conn);
void zcoll_view_routed(struct zcoll_conn *conn);
void zcoll_view_changed(struct zcoll_conn *conn, int err);
void zcoll_view_moved(struct zcoll_conn *conn, u32 sent, u32 read);

/* event.c */
void zcoll_conn_kick(struct zcoll_conn *conn);
void zcoll_conn_note(struct zcoll_conn *conn, enum zcoll_note note);
void zcoll_conn_fail(struct zcoll_conn *conn, int err);

/* entry.c */
void zcoll_rdma_unlock(struct zcoll_rdma *rdma);
void zcoll_entry_finish(struct zcoll_entry *entry, int result);

/* wr.c */
void zcoll_queue_send(struct zcoll_post *post, const struct ib_send_wr *wr);
void zcoll_queue_receive(struct zcoll_post *post, const struct ib_recv_wr *wr);
void zcoll_post_end(struct zcoll_post *post, const struct ib_wc *wc);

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
int zcoll_queue_create(struct zcoll_conn *conn);
bool zcoll_queue_poll(struct zcoll_conn *conn);
void zcoll_queue_drain(struct zcoll_conn *conn);
void zcoll_queue_destroy(struct zcoll_conn *conn);

/* context.c */
extern struct mutex zcoll_nics_lock;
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

/* listen.c */
bool zcoll_accept_prepare(struct zcoll_entry *entry, struct zcoll_rdma *rdma);
int zcoll_accept_start(struct zcoll_entry *entry);
void zcoll_rdma_answer(struct zcoll_context *ctx);
void zcoll_listener_stop(struct zcoll_rdma *rdma);

#endif /* ZCOLL_RDMA_INTERNAL_H */
