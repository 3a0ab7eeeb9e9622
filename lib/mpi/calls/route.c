// SPDX-License-Identifier: MIT
/*
 * Deciding whether an operation is taken, and how. Only what MPI makes the same on all
 * ranks may decide, or what they have told each other.
 */
#include <errno.h>

#include "mpi/calls/route.h"
#include "mpi/calls/run.h"
#include "mpi/setup/presence.h"

/* Up to both of these, one round is faster than a tree of messages. */
#define FEW_RANKS 16
#define FEW_GATHERED_BYTES (32 * KIB)
/* The most memory that gathering may take, where no other route is open. */
#define MAX_GATHERED_BYTES (64 * MIB)

bool may_return_early(const struct args *args, const struct reducer *reducer,
		      size_t limit)
{
	if (!call_has(args->call, REDUCES))
		return call_has(args->call, ROOTED);
	return call_has(args->call, ROOTED | PREFIX) &&
	       (size_t)args->recv.count * reducer->unit <= limit;
}

static size_t gathered_bytes(const struct operation *op)
{
	size_t bytes;

	return __builtin_mul_overflow(op->total * op->reducer.unit,
				      op->comm->size, &bytes) ?
		       SIZE_MAX :
		       bytes;
}

/*
 * A floating-point result must not depend on whether a rank was late for the
 * communicator's first call. So the host only gathers, and we combine as zcoll would.
 */
static enum decision route_late(struct operation *op)
{
	const struct comm *comm = op->comm;

	if (!operation_has(op, REDUCES) || op->args.form == PERSISTENT ||
	    !reducer_rounds(&op->reducer) ||
	    gathered_bytes(op) > MAX_GATHERED_BYTES ||
	    !presence_is_local(comm->handle, comm->size))
		return PASS_LATE;
	op->route = ROUTE_HOSTED;
	op->args.decision = PASS_LATE;
	return TAKEN;
}

/* On the gathered route no other rank waits for our arithmetic, which needs the host. */
static enum decision route_by_host_arithmetic(struct operation *op)
{
	bool blocking = op->args.form == BLOCKING;
	size_t bytes = gathered_bytes(op);

	if (bytes <= FEW_GATHERED_BYTES &&
	    (!blocking ||
	     (op->comm->size <= FEW_RANKS && !operation_has(op, PREFIX))))
		op->route = ROUTE_GATHERED;
	else if (blocking || op->comm->terms.driven)
		op->needs_host = true;
	else if (bytes <= MAX_GATHERED_BYTES)
		op->route = ROUTE_GATHERED;
	else
		return PASS_OP;
	return TAKEN;
}

enum decision choose_route(struct operation *op)
{
	const struct comm *comm = op->comm;
	bool blocking = op->args.form == BLOCKING;

	if (unlikely(comm->decision))
		return route_late(op);
	if (likely(comm->local) ||
	    (comm->whole &&
	     !(blocking &&
	       may_return_early(&op->args, &op->reducer, EAGER_BYTES))))
		return operation_has(op, REDUCES) && !op->reducer.native ?
			       route_by_host_arithmetic(op) :
			       TAKEN;
	if (!comm->nodes || (!blocking && !comm->terms.driven))
		return PASS_NETWORK;
	op->route = ROUTE_ACROSS;
	op->needs_host = true;
	return TAKEN;
}

static int any_rank(const struct comm *comm, bool ours, bool *any)
{
	uint64_t votes = ours;
	int err = comm->whole ?
			  zcoll_allreduce(comm->whole, &votes, &votes, 1,
					  ZCOLL_U64, ZCOLL_SUM, NULL) :
			  host.Allreduce(ABI_IN_PLACE, &votes, 1, host.uint64,
					 host.sum, comm->handle);

	*any = votes;
	return err;
}

/* The root says whether it has a device's buffer, and whether it would wait anyway. */
static int ask_root(const struct operation *op, bool ours, bool *any)
{
	const struct comm *comm = op->comm;
	size_t blocks = op->args.call == CALL_SCATTER ? comm->size : 1;
	bool says[] = { ours,
			!operation_has(op, UNEVEN) &&
				op->in.data->bytes > blocks * EAGER_BYTES };
	int root = op->args.root;
	int err = comm->local ?
			  zcoll_broadcast(comm->local, says, says, sizeof(says),
					  ZCOLL_U8, root, NULL) :
			  host.Bcast(says, sizeof(says), host.byte, root,
				     comm->handle);

	*any = says[0];
	return err || says[0] || !says[1] ? err : any_rank(comm, ours, any);
}

/* The bytes of a block, if the call makes those the same on all ranks; else SIZE_MAX. */
static size_t common_bytes(const struct operation *op)
{
	const struct data *in = op->in.data, *out = op->out.data;

	if (operation_has(op, REDUCES))
		return op->total * op->reducer.unit;
	if (operation_has(op, UNEVEN))
		return SIZE_MAX;
	if (operation_has(op, ROOT_GIVES))
		return out->bytes ?: in->bytes;
	return operation_has(op, SEND_BLOCKS) ? in->bytes / op->comm->size :
						in->bytes;
}

/*
 * A vote makes ranks wait for each other, so a call that may return early has none. A
 * rank with a device's buffer then has the host copy it to ordinary memory. That is too
 * slow for a long non-blocking call, which therefore always goes to the host. So does a
 * rooted copy, in which a taker knows only its room.
 */
int vote_on_devices(struct operation *op, bool ours, bool *any)
{
	size_t bytes = common_bytes(op);

	*any = false;
	if (!bytes)
		return 0;
	if (op->args.form == NONBLOCKING) {
		*any = bytes > EAGER_BYTES || (operation_has(op, ROOTED) &&
					       !operation_has(op, REDUCES));
		return 0;
	}
	if (op->args.form == BLOCKING && operation_has(op, ROOT_GIVES))
		return ask_root(op, ours, any);
	if (op->args.form == BLOCKING &&
	    operation_has(op, ROOT_TAKES | PREFIX) &&
	    (bytes <= EAGER_BYTES || bytes == SIZE_MAX))
		return 0;
	return any_rank(op->comm, ours, any);
}

/*
 * Each block goes straight to the root, so a giver returns as early as from the host's
 * reduction. MPI_Gather would join blocks into messages too long to be queued, and
 * MPICH's MPI_Gatherv sends synchronously when there are many ranks.
 */
static int gather_directly(struct operation *op, int bytes)
{
	const struct comm *comm = op->comm;
	size_t size = comm->size;
	int *counts = operation_alloc(op, 4 * size * sizeof(*counts));
	int *offsets, *given, *zeros, root = op->args.root;
	const void *in = op->in.data->ptr;

	if (!counts)
		return -ENOMEM;
	offsets = counts + size;
	given = offsets + size;
	zeros = given + size;
	for (int rank = 0; rank < comm->size; rank++) {
		counts[rank] = operation_takes(op) ? bytes : 0;
		offsets[rank] = rank * counts[rank];
		given[rank] = rank == root ? bytes : 0;
		zeros[rank] = 0;
	}
	return IF_OPENMPI(
		host.Gatherv(in, bytes, host.byte, op->gathered, counts,
			     offsets, host.byte, root, comm->handle),
		host.Alltoallv(in, given, zeros, host.byte, op->gathered,
			       counts, offsets, host.byte, comm->handle));
}

int gather_by_host(struct operation *op)
{
	int bytes = (int)(op->total * op->reducer.unit);

	if (!bytes)
		return 0;
	if (op->args.form == BLOCKING)
		return gather_directly(op, bytes);
	return host.Iallgather(op->in.data->ptr, bytes, host.byte, op->gathered,
			       bytes, host.byte, op->comm->handle, &op->hosted);
}
