/* SPDX-License-Identifier: MIT */
/* Submission of collectives and batches, and the turn of a blocking call. */
#ifndef ZCOLL_COMM_SUBMIT_H
#define ZCOLL_COMM_SUBMIT_H

#include "async/scheduler.h"
#include "coll/execute.h"
#include "comm/lifecycle.h"
#include "core/recorder.h"
#include "trace/switch.h"

/* Takes the turn for a call on this thread, if no other has or awaits it. */
static inline bool zcoll_turn_take(struct zcoll_comm *comm)
{
	unsigned int none = 0;

	return __atomic_compare_exchange_n(&comm->turns, &none, 1, false,
					   __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static inline void zcoll_turn_end(struct zcoll_comm *comm)
{
	if (unlikely(__atomic_sub_fetch(&comm->turns, 1, __ATOMIC_RELEASE)))
		zcoll_scheduler_next_turn(comm);
}

/*
 * Runs @call as @opts say. @opts is the library's checked copy, or NULL. After
 * the return, only the data buffers that @call points to are still needed.
 */
int zcoll_comm_submit(struct zcoll_comm *comm, const struct zcoll_call *call,
		      const struct zcoll_opts *opts);

/* Does the same for messages that have been checked. */
int zcoll_comm_batch(struct zcoll_comm *comm, const char *operation,
		     const struct zcoll_message *messages, size_t nr,
		     const struct zcoll_op_options *options,
		     const struct zcoll_opts *opts);

/*
 * Takes the turn if a call without options can run directly on the node. A serialized
 * caller need only see that nobody has it: no other call can ask for it meanwhile.
 */
static ALWAYS_INLINE bool zcoll_plain_turn_take(struct zcoll_comm *comm)
{
	return comm->plain &&
	       !(ZCOLL_TRACING && zcoll_trace_switched_on(&comm->trace)) &&
	       (comm->serialized ? !load_acquire(&comm->turns) :
				   zcoll_turn_take(comm));
}

static ALWAYS_INLINE int zcoll_plain_turn_end(struct zcoll_comm *comm, int err)
{
	zcoll_record_end(comm->node, err);
	if (!comm->serialized)
		zcoll_turn_end(comm);
	return err;
}

#endif /* ZCOLL_COMM_SUBMIT_H */
