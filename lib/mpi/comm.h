/* SPDX-License-Identifier: MIT */
/* The adapter's state for each of the program's communicators. */
#ifndef ZCOLL_MPI_COMM_H
#define ZCOLL_MPI_COMM_H

#include "base/ds/list.h"
#include "mpi/call.h"
#include "mpi/device.h"
#include "mpi/types.h"

#define COMM_HASH_BITS 12
#define TRUSTED_CALLS 64

struct nodes;

/* Memory for the tables of one call, kept for the next. */
struct room {
	char *start;
	size_t size;
};

/**
 * struct terms - how calls are treated, which all ranks of a communicator have agreed
 * @off: the call_bit()s that some rank leaves to the host
 * @votes: some rank has a GPU driver, so ranks tell each other where buffers are
 * @verifies: calls also run on the host
 * @driven: on every rank, an operation that needs the host advances even while the
 *          program is inside the host; see async/progress.h
 */
struct terms {
	uint64_t off;
	bool votes;
	bool verifies;
	bool driven;
};

/**
 * struct comm - an MPI communicator that has had a collective, or a clone of one
 * @handle: the host's; 0 once the program has freed it, and in a clone
 * @plain: the call_bit()s that may take calls/fast_path.h
 * @queued: the length of @queue; a release store when it shrinks
 * @trusted_calls: for how many more calls @trusted are taken to be on no device
 * @trusted: the buffers of an earlier call
 * @whole: zcoll's communicator of all ranks, if they share a node or have RDMA
 * @local: @whole, if they share a node. Only then can a call on it return early.
 * @within: if they do not, zcoll's communicator of those on our node; or NULL
 * @nodes: with @within, the rest that a call across nodes needs
 * @tag: of its messages between nodes
 * @decision: TAKEN once it has been set up, and PASS_LATE until then; or why all
 *            calls pass through
 * @tries: attempts to set it up, in calls that may return early
 * @skips: such calls that pass through before the next try
 * @restarts: times that it has been set up again after a disagreement
 * @probe_tag: see drive_host()
 * @host_error: what the host has reported to drive_host(), or 0
 * @room: for blocking calls; it stays with a spare structure
 * @refs: atomic; one for the program's handle, and one for each request and clone
 * @parent: of a clone; else NULL
 * @nonblocking: the clone that has its non-blocking calls, once there has been one
 * @queue: its non-blocking operations that have not ended; under the progress lock
 * @busy_link: in the list of those with a @queue; under that lock too
 * @next: in its chain, or among the spares
 */
struct comm {
	handle handle;
	uint64_t plain;
	unsigned int queued;
	unsigned int trusted_calls;
	const void *trusted[2];
	struct zcoll_comm *whole;
	struct zcoll_comm *local;
	int rank;
	int size;
	struct zcoll_comm *within;
	struct nodes *nodes;
	int tag;
	enum decision decision;
	struct terms terms;
	unsigned int tries;
	unsigned int skips;
	unsigned int restarts;
	int probe_tag;
	int host_error;
	struct room room;
	size_t refs;
	struct comm *parent;
	struct comm *nonblocking;
	struct list queue;
	struct list busy_link;
	struct comm *next;
};

extern HIDDEN struct comm *comm_chains[1 << COMM_HASH_BITS];

struct comm *comm_find_slowly(handle key);

/*
 * Never NULL. It needs no lock: structures are reused but never freed, and only the
 * thread that is in a collective on a communicator can give a structure that handle,
 * or take it away.
 */
static inline struct comm *comm_find(handle key)
{
	struct comm *comm =
		load_acquire(&comm_chains[handle_hash(key, COMM_HASH_BITS)]);

	if (likely(comm && load_relaxed(&comm->handle) == key && key))
		return comm;
	return comm_find_slowly(key);
}

static inline bool comm_has_rank(const struct comm *comm, int rank)
{
	return (unsigned int)rank < (unsigned int)comm->size;
}

/*
 * False if no GPU driver is loaded. Asking the loader would be a tenth of a small call,
 * so the answer stands for a few more calls on the same buffers.
 */
static ALWAYS_INLINE bool
comm_may_have_devices(struct comm *comm, const void *send, const void *recv)
{
	if (likely(comm->trusted_calls && comm->trusted[0] == send &&
		   comm->trusted[1] == recv)) {
		comm->trusted_calls--;
		return false;
	}
	comm->trusted[0] = send;
	comm->trusted[1] = recv;
	comm->trusted_calls = device_possible() ? 0 : TRUSTED_CALLS;
	return !comm->trusted_calls;
}

/* For packing and errors. A request may outlive its communicator. */
static inline handle comm_handle(const struct comm *comm)
{
	return load_relaxed(&(comm->parent ?: comm)->handle) ?: host.self;
}

/*
 * Collective: sets @comm up for the call @args, if that is due. @waits: that call may
 * make all ranks wait for each other. It must be the same on all of them.
 */
void comm_set_up(struct comm *comm, const struct args *args, bool waits);

/*
 * Collective: a communicator whose calls are not ordered with any other's. It has only
 * @whole, if @across is false, or only @within. NULL on all ranks or on none.
 */
struct comm *comm_clone(struct comm *parent, bool across);

/*
 * Moves the zcoll communicators of @comm to a clone, for its non-blocking calls. Other
 * calls set @comm up anew, and so never wait behind a request that needs a late rank.
 */
struct comm *comm_split_off_nonblocking(struct comm *comm);

static inline struct comm *comm_get(struct comm *comm)
{
	__atomic_fetch_add(&comm->refs, 1, __ATOMIC_RELAXED);
	return comm;
}

void comm_put(struct comm *comm);

/* After MPI_Comm_set_name. */
void comm_note_name(handle key);

/*
 * These bracket the host's freeing of a communicator. Its attribute callbacks
 * may still run collectives on it, which must not add it to the table again.
 */
struct free_guard {
	handle handle;
	struct free_guard *outer;
};

void comm_begin_free(struct free_guard *guard, handle key);
void comm_end_free(const struct free_guard *guard);

/* Once the host has ended. It has dropped what was never freed, and may reuse it. */
void comm_forget_all(void);

#endif /* ZCOLL_MPI_COMM_H */
