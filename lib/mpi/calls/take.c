// SPDX-License-Identifier: MIT
/* The way of a collective call through the adapter, in any form. */
#include <errno.h>

#include "mpi/async/request.h"
#include "mpi/calls/route.h"
#include "mpi/calls/run.h"
#include "mpi/calls/take.h"
#include "mpi/error.h"
#include "mpi/report/stats.h"
#include "mpi/report/verify.h"
#include "mpi/setup/arrival.h"

static int pass(struct operation *op, enum decision decision)
{
	op->args.decision = decision;
	return PASS;
}

/* The operation and the datatype come first, since they may spare us the set-up. */
static enum decision admit(const struct args *args, struct comm *comm,
			   struct reducer *reducer)
{
	enum decision decision = comm->decision;

	if (unlikely(decision) && decision != PASS_LATE)
		return decision;
	if (unlikely(call_has(args->call, NEIGHBOURS)))
		return PASS_TOPOLOGY;
	if (call_has(args->call, REDUCES)) {
		decision = reducer_find(reducer, args->call, args->recv.type,
					args->op);
		if (decision)
			return decision;
	}
	if (unlikely(comm->decision))
		comm_set_up(comm, args,
			    args->form == BLOCKING &&
				    (call_has(args->call, PREFIX) ||
				     !may_return_early(args, reducer,
						       EARLY_BYTES)));
	if (unlikely(comm->decision))
		return comm->decision == PASS_LATE &&
				       call_has(args->call, REDUCES) ?
			       TAKEN :
			       comm->decision;
	return comm->terms.off & call_bit(args->call, args->form) ? PASS_OFF :
								    TAKEN;
}

/*
 * Leaves a blocking call that has no root to the host, though the other ranks may not
 * have our reason. If they have, they make this barrier too. If not, it makes their call
 * fail with a disagreement, and error_handle() brings all to the host.
 */
static int withdraw(struct operation *op, enum decision decision)
{
	int err = zcoll_barrier(op->comm->whole, NULL);

	op->args.decision = decision;
	if (!err && decision == PASS_GPU) {
		op->comm->terms.votes = true;
		op->comm->plain = 0;
	}
	return err ? error_handle(op, err) : PASS;
}

static bool can_withdraw(const struct operation *op)
{
	return op->args.form == BLOCKING && !op->needs_host &&
	       !op->comm->decision && !operation_has(op, ROOTED | PREFIX) &&
	       !op->comm->terms.verifies;
}

/* Returns 0 if @op can be opened, and else the call's result. */
static int decide(struct operation *op)
{
	struct comm *comm = op->comm;
	enum decision decision;
	bool on_device;
	int err;

	if (unlikely(!operation_describe(op)))
		return pass(op, comm->decision ?: PASS_ARGUMENT);
	decision = choose_route(op);
	if (unlikely(decision))
		return pass(op, decision);
	/* Making its communicator takes all ranks, but hosts do not wait for them. */
	if (op->args.form == PERSISTENT && !all_arrive(comm, false, false))
		return pass(op, PASS_LATE);
	on_device = operation_find_devices(op);
	if (unlikely(comm->terms.votes) && !comm->decision) {
		err = vote_on_devices(op, on_device, &on_device);
		if (err || on_device)
			return err ? error_handle(op, err) : pass(op, PASS_GPU);
	} else if (unlikely(on_device) && can_withdraw(op)) {
		/* The driver was loaded after the set-up. */
		return withdraw(op, PASS_GPU);
	}
	/* The effect of unequal blocks depends on the host's algorithm. */
	if (!operation_has(op, REDUCES | UNEVEN) &&
	    unlikely(own_blocks_differ(op)) && can_withdraw(op))
		return withdraw(op, PASS_LENGTH);
	return 0;
}

static int take_blocking(struct operation *op)
{
	int err = operation_open(op) ?: verify_open(op);

	if (likely(!err))
		err = operation_load(op) ?: verify_begin(op);
	if (likely(!err))
		err = op->route == ROUTE_HOSTED ? gather_by_host(op) :
						  operation_run(op);
	if (likely(!err))
		err = operation_store(op, 0) ?: verify_end(op);
	return unlikely(err) ? error_handle(op, err) : 0;
}

static int take_for_later(struct request *request)
{
	struct operation *op = &request->op;
	struct comm *comm = op->comm;
	int err;

	/* Ranks may start persistent requests in different orders. */
	if (op->args.form == PERSISTENT)
		comm = comm_clone(comm, op->route == ROUTE_ACROSS);
	else
		comm_get(comm);
	if (!comm)
		return pass(op, PASS_FAILED);
	op->comm = request->comm = comm;
	if (operation_has(op, REDUCES) && op->reducer.kind == KIND_NONE)
		store_relaxed(&request->user_op, op->reducer.op);
	err = operation_open(op) ?: verify_open(op);
	if (!err && op->args.form == NONBLOCKING)
		err = request_begin(request);
	if (err)
		return error_handle(op, err);
	*op->args.request = request->handle;
	return 0;
}

/* The fast path has found nothing wrong with the arguments, and neither do we. */
static int fail_fast_call(struct operation *op, int err)
{
	operation_describe(op);
	return error_handle(op, err);
}

static int take_operation(struct operation *op, struct args *args,
			  struct comm *comm, struct room *room, int tried,
			  struct request *request)
{
	int result = operation_init(op, args, comm, room);

	if (unlikely(result))
		result = error_handle(op, result);
	else if (unlikely(tried != NOT_TRIED && tried != -EINVAL))
		result = fail_fast_call(op, tried);
	else if (!(result = decide(op)))
		result = request ? take_for_later(request) : take_blocking(op);
	args->decision = op->args.decision;
	return result;
}

int take(struct args *args, int tried)
{
	struct comm *comm = comm_find(args->comm);
	struct operation op;
	int result;

	if (args->form == NONBLOCKING && comm->nonblocking)
		comm = comm->nonblocking;
	args->decision = admit(args, comm, &op.reducer);
	if (args->decision)
		return PASS;
	if (args->form == NONBLOCKING && !comm->parent && !comm->decision)
		comm = comm_split_off_nonblocking(comm);
	if (args->form == BLOCKING) {
		/* An error handler may make a call of its own on the communicator. */
		struct room room = comm->room;

		comm->room = (struct room){ 0 };
		result = take_operation(&op, args, comm, &room, tried, NULL);
		verify_close(&op);
		operation_close(&op);
		if (unlikely(comm->room.start))
			free(comm->room.start);
		comm->room = room;
	} else {
		struct request *request = request_get(args->comm);

		if (call_has(args->call, REDUCES))
			request->op.reducer = op.reducer;
		result = take_operation(&request->op, args, comm,
					&request->room, tried, request);
		if (result)
			request_put(request);
	}
	if (result != PASS)
		stats_count(args, args->form != PERSISTENT, args->began);
	return result;
}

int passed(struct args *args, int result)
{
	if (likely(!load_relaxed(&stats_wanted)))
		return result;
	if (args->form != BLOCKING && !result)
		request_adopt(args);
	stats_count(args, args->form != PERSISTENT, args->began);
	return result;
}
