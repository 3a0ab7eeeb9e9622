/* SPDX-License-Identifier: MIT */
/*
 * A call that zcoll does, in any of its forms. It is described and opened once, and then
 * loaded, run and stored as often as it is started. All but the run are local steps on a
 * thread of the program's. Only the run involves other ranks, and it calls the host
 * only if @needs_host.
 *
 * Steps return 0, a negative errno, or the host's error code.
 */
#ifndef ZCOLL_MPI_CALLS_OPERATION_H
#define ZCOLL_MPI_CALLS_OPERATION_H

#include "mpi/calls/reducer.h"
#include "mpi/comm.h"

/* Up to this, a program may count on a rooted call or a scan to return early. */
#define EARLY_BYTES (16 * KIB)
/* The same between nodes, where hosts queue more. */
#define EAGER_BYTES (64 * KIB)

struct check;
struct scratch;

/* A side as this rank uses it. Only an uneven one has more than one piece of data. */
struct blocks {
	int nr;
	struct data *data;
};

enum route {
	ROUTE_WHOLE, /* on &comm.whole */
	ROUTE_GATHERED, /* the same, but the inputs are gathered, and combined in the store */
	ROUTE_ACROSS, /* on &comm.within, and by the host between nodes */
	ROUTE_HOSTED, /* as gathered, but the host gathers */
};

/**
 * struct operation
 * @args: its arrays are valid only until the operation has been opened
 * @in_place: the call has MPI_IN_PLACE, on a rank where that counts
 * @preloads: a staged output starts with the caller's contents
 * @needs_host: the run calls the host, or a user's function
 * @leaks: the host may still read our scratch memory, which therefore stays
 * @count: of a reduction, the elements of a result; @total is those of an input
 * @counts: of a reduce_scatter, each rank's @count
 * @gathered: on those routes, every rank's input
 * @taken: if an output is staged, the bytes that each giver has filled; else NULL
 * @message: the text for an error of the adapter's own, or NULL
 * @hosted: the host's request, on that route; else 0
 * @check: for ZCOLL_MPI_VERIFY, or NULL
 * @room: what is left of the memory that it was given
 * @scratch: its further memory, the latest first
 * @opened: those two, as of the end of the opening
 */
struct operation {
	struct args args;
	struct comm *comm;
	enum route route;
	struct blocks in, out;
	bool in_place;
	bool preloads;
	bool needs_host;
	bool leaks;
	struct reducer reducer;
	size_t count;
	size_t total;
	size_t *counts;
	char *gathered;
	size_t *taken;
	const char *message;
	handle hosted;
	struct check *check;
	struct room room;
	struct scratch *scratch;
	struct {
		struct room room;
		struct scratch *scratch;
	} opened;
};

static inline bool operation_has(const struct operation *op, unsigned int shape)
{
	return call_has(op->args.call, shape);
}

static inline bool operation_gives(const struct operation *op)
{
	return !operation_has(op, ROOT_GIVES) ||
	       op->comm->rank == op->args.root;
}

static inline bool operation_takes(const struct operation *op)
{
	if (op->args.call == CALL_EXSCAN)
		return op->comm->rank;
	return !operation_has(op, ROOT_TAKES) ||
	       op->comm->rank == op->args.root;
}

/* The part of @blocks that belongs to @rank, on a side with a block for each. */
static inline struct zcoll_span block_of(const struct operation *op,
					 const struct blocks *blocks, int rank)
{
	const struct data *data = blocks->data;
	size_t bytes;

	if (operation_has(op, UNEVEN))
		return (struct zcoll_span){ data[rank].ptr, data[rank].bytes };
	bytes = data->bytes / op->comm->size;
	return (struct zcoll_span){ bytes ? (char *)data->ptr + rank * bytes :
					    NULL,
				    bytes };
}

static inline void operation_note_taken(const struct operation *op, int giver,
					size_t bytes)
{
	if (op->taken)
		op->taken[operation_has(op, RECV_BLOCKS) ? giver : 0] = bytes;
}

/* Starts @op, whose reducer is set already if it has one. It may grow @room. */
int operation_init(struct operation *op, const struct args *args,
		   struct comm *comm, struct room *room);

/* Memory that lasts until the store. */
void *operation_alloc(struct operation *op, size_t bytes);

/* Makes all that has been taken so far last until the close. */
static inline void operation_keep_memory(struct operation *op)
{
	op->opened.room = op->room;
	op->opened.scratch = op->scratch;
}

/* Finds the blocks. False if MPI forbids the arguments, or we have no means for them. */
bool operation_describe(struct operation *op);

/* Whether any is on a device. Those are left to the host to copy. */
bool operation_find_devices(struct operation *op);

int operation_open(struct operation *op);
int operation_load(struct operation *op);
int operation_run(struct operation *op);

/* Returns @err, if there is one. */
int operation_store(struct operation *op, int err);
void operation_close(struct operation *op);

/* For a run that has found that blocks overlap. Stages them all. */
int operation_restage(struct operation *op);

#endif /* ZCOLL_MPI_CALLS_OPERATION_H */
