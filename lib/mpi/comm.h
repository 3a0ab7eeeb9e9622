/* SPDX-License-Identifier: MIT */
/* The adapter's state for each of the program's communicators. */
#ifndef ZCOLL_MPI_COMM_H
#define ZCOLL_MPI_COMM_H

#include "mpi/report.h"
#include "mpi/types.h"

#define COMM_HASH_BITS 12

/**
 * struct comm - an MPI communicator that has had a collective
 * @handle: the host's; 0 while this structure is spare
 * @whole: @zcoll, if that has all ranks; else NULL
 * @local: @whole, if they are on one node. Only then can a call return early.
 * @decision: why the calls that are not taken pass through; PASS_LATE until it
 *           has been set up
 * @zcoll: its own, or NULL. With no @whole, it does the part within our node.
 * @leaders: the host's communicator for the part between nodes, on each node's
 *           first rank; or 0
 * @tries: attempts to set it up, in calls that may return early
 * @skips: such calls that pass through before the next try
 * @restarts: times that it has lost @zcoll to a disagreement on lengths
 * @probe_tag: see drive_host()
 * @host_error: what the host has reported to drive_host(), or 0
 * @tables: see comm_tables(); they stay with a spare structure
 * @next: in its chain, or among the spares
 */
struct comm {
	handle handle;
	struct zcoll_comm *whole;
	struct zcoll_comm *local;
	int rank;
	int size;
	enum decision decision;
	struct zcoll_comm *zcoll;
	handle leaders;
	unsigned int tries;
	unsigned int skips;
	unsigned int restarts;
	int probe_tag;
	int host_error;
	void *tables;
	size_t tables_bytes;
	struct comm *next;
};

extern HIDDEN struct comm *comm_chains[1 << COMM_HASH_BITS];

struct comm *comm_find_slowly(handle key);

/*
 * Never NULL. It needs no lock: structures are
 * reused but never freed, and only the thread that is in a collective on a
 * communicator can give a structure that handle, or take it away.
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
 * Collective: sets @comm up, if that is due. @waits: @call makes all ranks wait for
 * each other. It must be the same on all of them.
 */
void comm_set_up(struct comm *comm, enum call call, bool waits);

/* Whether zcoll can do a call that makes all ranks wait. */
static inline bool comm_takes_whole(struct comm *comm, enum call call)
{
	if (unlikely(!comm->whole))
		comm_set_up(comm, call, true);
	return comm->whole;
}

/* The same for a call that a program may count on to return early. */
static inline bool comm_takes_early(struct comm *comm, enum call call)
{
	if (unlikely(!comm->local))
		comm_set_up(comm, call, false);
	return comm->local;
}

/*
 * Memory for the arguments of the collective that the caller is in, kept for the next.
 * NULL if there is none.
 */
void *comm_tables(struct comm *comm, size_t bytes);

/* After MPI_Comm_set_name. */
void comm_note_name(handle key);

/* error.c */

int comm_fail(struct comm *comm, enum call call, uint64_t args_hash, int err);

/* Reports that the root's own block did not fit. The communicator goes on. */
int comm_truncate(const struct comm *comm);

/*
 * Returns the result of a call that zcoll has run. @err is zcoll's, or the
 * host's. @args_hash is a hash of the arguments that hosts need to be equal, or
 * 0 if the call cannot be run again. If the ranks disagreed but all have the
 * same hash, the result is PASS.
 */
static inline int comm_finish(struct comm *comm, enum call call,
			      uint64_t args_hash, int err)
{
	return likely(!err) ? report(call, TAKEN) :
			      comm_fail(comm, call, args_hash, err);
}

/* comm.c */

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

/* These surround MPI_Session_init; the second follows only a success. */
void comm_begin_session(void);
void comm_note_session(void);

/* Before MPI_Finalize, or the end of a @session. */
void comm_begin_finalize(bool session);

/* After MPI_Finalize, or the end of a @session. */
void comm_note_finalize(bool session);

#endif /* ZCOLL_MPI_COMM_H */
