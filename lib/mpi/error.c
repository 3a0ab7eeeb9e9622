// SPDX-License-Identifier: MIT
/*
 * Handling a call that has failed in zcoll: the host repeats it, or reports it.
 */
#include <errno.h>
#include <stdio.h>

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
		return PICK(host.tolerates_faults, true) ? ABI_ERR_PROC_FAILED :
							   ABI_ERR_OTHER;
	default:
		return ABI_ERR_OTHER;
	}
}

static int raise_error(const struct comm *comm, int err, const char *message)
{
	int code =
		err > 0 ? err :
			  host_error_code(comm->handle, class_of(err), message);

	host.Comm_call_errhandler(comm->handle, code);
	return code;
}

int comm_truncate(const struct comm *comm)
{
	return raise_error(comm, -EMSGSIZE,
			   "the root's own block is longer than its room");
}

/*
 * All ranks get -EPROTO in the same call, before their inputs are overwritten,
 * so they can go on together. If they differ only in ways that hosts tolerate,
 * the host does the call, and the next call starts zcoll again.
 */
static bool leave_to_host(struct comm *comm, uint64_t args_hash)
{
	bool same = all_agree(comm, args_hash);

	comm_cache_detach(comm, true);
	comm->decision = same && comm->restarts++ < MAX_RESTARTS ? PASS_LATE :
								   PASS_FAILED;
	return same;
}

int comm_fail(struct comm *comm, enum call call, uint64_t args_hash, int err)
{
	char message[ABI_MAX_ERROR_STRING];

	snprintf(message, sizeof(message), "%s",
		 err == -ENOMEM ? "out of memory" : zcoll_last_error());
	if (err == -EPROTO && comm->whole) {
		if (leave_to_host(comm,
				  args_hash ? hash_mix(call, args_hash) : 0))
			return report(call, PASS_LENGTH);
	} else if (err != -EMSGSIZE) {
		/* The error may be ours alone, and the others must not wait for us. */
		zcoll_abort(comm->zcoll);
	}
	report(call, TAKEN);
	/* The host has called the handler already. */
	if (comm->host_error)
		return __atomic_exchange_n(&comm->host_error, 0,
					   __ATOMIC_RELAXED);
	return raise_error(comm, err, message);
}
