/* SPDX-License-Identifier: MIT */
/* What we know of each of the program's communicators. */
#ifndef ZCOLL_MPI_COMM_H
#define ZCOLL_MPI_COMM_H

#include "base/list.h"
#include "report.h"
#include "types.h"

#define COMM_HASH_BITS 12

/**
 * struct comm - an MPI communicator that has had a collective
 * @handle: the host's; 0 while this structure is spare
 * @whole: does its calls, or NULL
 * @rank: ours
 * @size: ranks
 * @verdict: why calls pass through, unless there is a @whole
 * @team: owns @whole; with no @whole, it may do the part within our node
 * @probe_tag: see drive_host()
 * @link: in @team
 * @next: in its chain, or among the spares
 */
struct comm {
	handle handle;
	struct zcoll_comm *whole;
	int rank;
	int size;
	enum verdict verdict;
	struct team *team;
	int probe_tag;
	struct list link;
	struct comm *next;
};

extern HIDDEN struct comm *comm_chains[1 << COMM_HASH_BITS];

struct comm *comm_find_slowly(handle key);

/*
 * Never NULL, and collective the first time. It needs no lock: structures are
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

int comm_fail(struct comm *comm, int err);

/* Fails a call that is wrong, but that the host might run without the others. */
int comm_reject(struct comm *comm, enum call call, const char *why);

/* The MPI result of a call that was taken. @err: zcoll's, or the host's. */
static inline int comm_finish(struct comm *comm, enum call call, int err)
{
	report(call, TAKEN);
	return likely(!err) ? 0 : comm_fail(comm, err);
}

/*
 * These surround the host's freeing of a communicator. Its attributes' callbacks
 * may still run collectives on it, which must not make us remember it again.
 */
struct farewell {
	handle handle;
	struct farewell *outer;
};

void comm_begin_free(struct farewell *farewell, handle key);
void comm_end_free(const struct farewell *farewell);

void comm_note_session(void);

/* After MPI_Finalize, or the end of a @session. */
void comm_note_finalize(bool session);

#endif /* ZCOLL_MPI_COMM_H */
