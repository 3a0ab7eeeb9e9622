/* SPDX-License-Identifier: GPL-2.0-only */
/* A context's ring, and the requests that its entries become. */
#ifndef ZCOLL_RING_H
#define ZCOLL_RING_H

#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "core.h"

#define ZCOLL_MAX_RING_ENTRIES 65536

/**
 * struct zcoll_ring - a context's submission and completion queues
 * @ctx: The owner. The ring lasts as long as it does.
 * @indices: The start of the shared memory. None of it is trusted.
 * @sqes: The submission queue, in that memory
 * @cqes: The completion queue
 * @bytes: The length of the shared memory
 * @sq_entries: Size of @sqes
 * @cq_entries: Size of @cqes
 * @start_lock: Held to start or cancel a request, and guards @sq_head. No
 *              worker waits for it: drop it with zcoll_chains_unlock().
 * @sq_head: Our private copy of the index: the number of entries taken
 * @before_unlock: Under @start_lock. A request may set it, to have it called once
 *                 just before that lock is dropped.
 * @poller: The task that holds @start_lock for ZCOLL_SUBMIT_POLL, or NULL. Other
 *          tasks read it only to see that it is not they.
 * @lock: Guards the two lists, and the links of the requests in them
 * @chains: The first unfinished request of each chain
 * @ready: Those of @chains that wait for @work to start them
 * @work: Holds a reference on @ctx while it is pending
 * @cq_lock: Guards @cq_tail and @cqes
 * @cq_tail: Our private copy of the index: the number of completions posted
 * @wait: For poll()
 */
struct zcoll_ring {
	struct zcoll_context *ctx;
	struct zcoll_ring_indices *indices;
	const struct zcoll_sqe *sqes;
	struct zcoll_cqe *cqes;
	size_t bytes;
	u32 sq_entries;
	u32 cq_entries;

	struct mutex start_lock; /* see above */
	u32 sq_head;
	void (*before_unlock)(struct zcoll_context *ctx);
	struct task_struct *poller;

	struct mutex lock; /* see above */
	struct list_head chains;
	struct list_head ready;
	struct work_struct work;

	spinlock_t cq_lock; /* see above */
	u32 cq_tail;
	wait_queue_head_t wait;
};

/**
 * struct zcoll_request - an entry that has been taken and has not completed
 * @ctx: The submitter; holds a reference
 * @sqe: Our copy of the entry
 * @key: Returned in &zcoll_cqe.key
 * @value: Returned in &zcoll_cqe.value
 * @cancelled: It should end soon; read it with READ_ONCE()
 * @started: Its &zcoll_request_ops.start has been called
 * @result: The result that @work completes it with
 * @ops: NULL if the opcode is unknown
 * @next: The next request of its chain
 * @chain: In &zcoll_ring.chains
 * @ready: In &zcoll_ring.ready
 * @work: For zcoll_request_done_later()
 */
struct zcoll_request {
	struct zcoll_context *ctx;
	struct zcoll_sqe sqe;
	u32 key;
	u64 value;
	bool cancelled;

	/* private: to request.c */
	bool started;
	int result;
	const struct zcoll_request_ops *ops;
	struct zcoll_request *next;
	struct list_head chain;
	struct list_head ready;
	struct work_struct work;
};

/* The fields of an entry that an opcode may use. */
enum {
	ZCOLL_USES_LENGTH = BIT(0),
	ZCOLL_USES_LOCAL = BIT(1),
	ZCOLL_USES_REMOTE = BIT(2),
	ZCOLL_USES_VALUE = BIT(3),
	ZCOLL_USES_CONNECTION = BIT(4),
	ZCOLL_USES_KEY = BIT(5),
};

/**
 * struct zcoll_request_ops - the implementation of one opcode
 * @size: The size of the zeroed structure that begins with the request
 * @uses: ZCOLL_USES_* flags. Before @start the other fields are checked to be 0,
 *        and a length to be from 1 to ZCOLL_MAX_ENTRY_BYTES.
 * @prepare: Optional. Called in the task that rings the doorbell, before the
 *           entry is checked, for what only that task can do. Returns false if
 *           memory runs out, and then the entry is not taken.
 * @unprepare: Undoes a successful @prepare, before any completion is posted
 * @start: Called under &zcoll_ring.start_lock, in the submitter or in a worker,
 *         while the context is in its domain. Returns the result, or
 *         -EIOCBQUEUED. In that case the request ends with zcoll_request_done()
 *         or zcoll_request_done_later(), perhaps before this has returned.
 * @cancel: Optional. Called once at most, after @start has queued the request,
 *          under &zcoll_ring.start_lock and &zcoll_ring.lock. The request may
 *          be ending already. Must not wait for it, nor call
 *          zcoll_request_done().
 * @release: Optional. Called for each request that was started, after any
 *           @cancel and before the completion is posted.
 */
struct zcoll_request_ops {
	size_t size;
	unsigned int uses;
	bool (*prepare)(struct zcoll_request *req);
	void (*unprepare)(struct zcoll_request *req);
	int (*start)(struct zcoll_request *req);
	void (*cancel)(struct zcoll_request *req);
	void (*release)(struct zcoll_request *req);
};

/* For work that waits for no RDMA device. Drained when the module is unloaded. */
extern struct workqueue_struct *zcoll_wq;

static inline struct zcoll_ring *zcoll_ring_of(struct zcoll_context *ctx)
{
	/* Pairs with the release in zcoll_cmd_ring_setup(). */
	return smp_load_acquire(&ctx->ring);
}

static inline bool zcoll_ring_is_poller(const struct zcoll_ring *ring)
{
	return in_task() && READ_ONCE(ring->poller) == current;
}

/* request.c */

/* Completes @req. Sleeps, and takes &zcoll_ring.lock but never the start lock. */
void zcoll_request_done(struct zcoll_request *req, int result);
/* Completes @req in a worker. May be called from any context. */
void zcoll_request_done_later(struct zcoll_request *req, int result);

struct zcoll_request *zcoll_request_create(struct zcoll_context *ctx,
					   const struct zcoll_sqe *sqe,
					   const struct zcoll_request_ops *ops);
void zcoll_chain_start(struct zcoll_request *first);
void zcoll_chain_fail(struct zcoll_request *first, int err);
void zcoll_chain_free(struct zcoll_request *first);
void zcoll_chains_unlock(struct zcoll_ring *ring);
void zcoll_chains_start_ready(struct zcoll_ring *ring);
void zcoll_chains_resume(struct work_struct *work);
void zcoll_chains_cancel(struct zcoll_ring *ring, const u64 *user_data);

/* submit.c */
int zcoll_cmd_ring_setup(struct zcoll_cmd *cmd);
int zcoll_cmd_ring_submit(struct zcoll_cmd *cmd);
int zcoll_cmd_ring_cancel(struct zcoll_cmd *cmd);
void zcoll_ring_stop(struct zcoll_ring *ring);

/* ring.c */
struct zcoll_ring *zcoll_ring_create(struct zcoll_context *ctx,
				     const struct zcoll_ring_setup *arg);
int zcoll_ring_room(struct zcoll_ring *ring);
int zcoll_ring_mmap(struct file *file, struct vm_area_struct *vma);
__poll_t zcoll_ring_poll(struct file *file, struct poll_table_struct *table);
void zcoll_ring_post(struct zcoll_ring *ring, const struct zcoll_cqe *cqe);
void zcoll_ring_free(struct zcoll_ring *ring);

#endif /* ZCOLL_RING_H */
