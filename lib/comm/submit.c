// SPDX-License-Identifier: MIT
/* Runs an operation on the calling thread, or turns it into a request. */
#include <stdlib.h>

#include "comm/submit.h"
#include "coll/profiler.h"
#include "async/pool.h"
#include "async/request.h"

/* A blocking batch that needs no more than this keeps it on the stack. */
#define STACK_STORAGE (4 * KIB)

static int run_here(struct zcoll_comm *comm, struct zcoll_comm *member,
		    const struct zcoll_call *given, const char *algorithm)
{
	struct zcoll_call call = *given;
	struct zcoll_task *task = NULL;
	struct zcoll_schedule schedule;
	int err = zcoll_schedule_init(&schedule, comm, &call, algorithm);

	if (err)
		return err;
	__atomic_add_fetch(&comm->rotation, 1, __ATOMIC_RELAXED);
	if (zcoll_has_plugin(member))
		task = zcoll_profiler_collective(member, &call, &schedule);
	err = zcoll_comm_execute(member, &call, &schedule, task);
	if (task)
		free(task);
	zcoll_schedule_free(&schedule);
	return err;
}

int zcoll_comm_submit(struct zcoll_comm *comm, const struct zcoll_call *call,
		      const struct zcoll_opts *opts)
{
	struct zcoll_comm *member =
		comm->members[load_relaxed(&comm->rotation) % comm->nr_members];
	int err = zcoll_comm_refusal(
		comm, zcoll_operations[call->signature.opcode].name);

	if (err)
		return err;
	if (!zcoll_opts_block(opts) || !zcoll_turn_take(member))
		return zcoll_request_collective(comm, call, opts);
	err = run_here(comm, member, call, opts ? opts->algorithm : NULL);
	zcoll_turn_end(member);
	return zcoll_comm_share_failure(comm, err);
}

int zcoll_comm_batch(struct zcoll_comm *comm, const char *operation,
		     const struct zcoll_message *messages, size_t nr,
		     const struct zcoll_op_options *options,
		     const struct zcoll_opts *opts)
{
	size_t size = zcoll_batch_size(messages, nr);
	char stack[STACK_STORAGE] ALIGNED(16);
	struct zcoll_batch batch;
	void *storage;
	int err = zcoll_comm_refusal(comm, operation);

	if (err)
		return err;
	batch.operation = operation;
	batch.options = *options;
	if (!zcoll_opts_block(opts))
		return zcoll_request_batch(comm, &batch, messages, nr, opts);

	storage = size > sizeof(stack) ? zcoll_pool_get(size) : stack;
	if (!storage)
		return zcoll_no_memory();
	zcoll_batch_build(&batch, messages, nr, storage);
	if (nr == 1)
		batch.items->entry.transfer.blocking = true;
	if (zcoll_has_plugin(comm->members[0]))
		batch.tasks = zcoll_profiler_batch(comm->members[0], &batch);
	err = zcoll_batch_begin(&batch, comm->members[0]) ?:
		      zcoll_waiter_run(&batch.transfers.waiter);
	zcoll_batch_end(&batch, err);
	if (batch.tasks)
		free(batch.tasks);
	if (storage != stack)
		zcoll_pool_put(storage, size);
	return zcoll_comm_share_failure(comm, err);
}
