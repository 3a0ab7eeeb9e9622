// SPDX-License-Identifier: MIT
/*
 * Handling a call that has failed in zcoll: the host repeats it, or reports it.
 */
#include <errno.h>
#include <stdio.h>

#include "mpi/error.h"
#include "mpi/setup/start.h"
#include "mpi/setup/comm_cache.h"

/* A program that keeps giving unequal lengths is faster on the host alone. */
#define MAX_RESTARTS 8

static int class_of(int err)
{
	switch (err) {
	case -ENOMEM:
		return ABI_ERR_NO_MEM;
	case -EMSGSIZE:
		return ABI_ERR_TRUNCATE;
	case -EPROTO:
	case -EBADMSG:
		return ABI_ERR_NOT_SAME;
	case -ECONNRESET:
		return IF_OPENMPI(host.tolerates_faults, true) ?
			       ABI_ERR_PROC_FAILED :
			       ABI_ERR_OTHER;
	default:
		return ABI_ERR_OTHER;
	}
}

void error_describe(const struct operation *op, int err,
		    char text[ABI_MAX_ERROR_STRING])
{
	bool within = op->route == ROUTE_ACROSS && !op->message;

	if (err == -ENOMEM)
		snprintf(text, ABI_MAX_ERROR_STRING, "out of memory");
	else
		snprintf(text, ABI_MAX_ERROR_STRING, "%s%s",
			 within ? "counting ranks within the node: " : "",
			 op->message ?: zcoll_last_error());
}

void error_spread(const struct operation *op, int err)
{
	if (err == -EMSGSIZE)
		return;
	if (op->comm->whole)
		zcoll_abort(op->comm->whole);
	if (op->comm->within)
		zcoll_abort(op->comm->within);
}

int error_raise(struct comm *comm, int err, const char *text)
{
	struct comm *owner = comm->parent ?: comm;
	handle key = comm_handle(comm);
	int code;

	/* The host has called the handler already. */
	if (owner->host_error)
		return __atomic_exchange_n(&owner->host_error, 0,
					   __ATOMIC_RELAXED);
	code = err > 0 ? err : host_error_code(key, class_of(err), text);
	host.Comm_call_errhandler(key, code);
	return code;
}

/*
 * Hashes what hosts need to be equal; they tolerate differences of sign. It is 0 for an
 * all-to-all in place, as some ranks may have lost their input.
 */
static uint64_t hash_args(const struct operation *op)
{
	const struct reducer *reducer = &op->reducer;
	uint64_t hash = hash_mix(op->args.call, op->args.root);

	if (!operation_has(op, REDUCES))
		return op->in_place && (op->args.call == CALL_ALLTOALLV ||
					op->args.call == CALL_ALLTOALLW) ?
			       0 :
			       hash;
	for (int rank = 0; op->counts && rank < op->comm->size; rank++)
		hash = hash_mix(hash, op->counts[rank]);
	hash = hash_mix(hash, predefined_find(reducer->op)->op);
	hash = hash_mix(hash, op->total * reducer->parts);
	hash = hash_mix(hash, reducer->unit / reducer->parts);
	return hash_mix(hash, reducer_rounds(reducer));
}

/*
 * All ranks get -EPROTO in the same call, before their inputs are overwritten,
 * so they can go on together. If they differ only in ways that hosts tolerate,
 * the host does the call, and the next call starts zcoll again.
 */
static bool leave_to_host(struct operation *op)
{
	struct comm *comm = op->comm;
	bool same = all_agree(comm, hash_args(op));

	if (same)
		op->args.decision =
			all_agree(comm, op->args.decision != PASS_GPU) ?
				PASS_LENGTH :
				PASS_GPU;
	comm_cache_detach(comm);
	comm->decision = same && comm->restarts++ < MAX_RESTARTS ? PASS_LATE :
								   PASS_FAILED;
	return same;
}

int error_handle(struct operation *op, int err)
{
	char text[ABI_MAX_ERROR_STRING];

	error_describe(op, err, text);
	if (err != -EPROTO || op->args.form != BLOCKING ||
	    op->route == ROUTE_ACROSS || op->needs_host)
		error_spread(op, err);
	else if (leave_to_host(op))
		return PASS;
	op->args.decision = TAKEN;
	return error_raise(op->comm, err, text);
}
