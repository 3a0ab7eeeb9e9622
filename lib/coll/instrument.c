// SPDX-License-Identifier: MIT
/* Operation counts, and the events that the observer and trace sinks receive. */
#include "base/lock.h"
#include "coll/instrument.h"
#include "p2p/p2p.h"

void zcoll_comm_count_unlocked(const struct zcoll_comm *comm,
			       struct zcoll_stats *stats)
{
	const struct zcoll_p2p *p2p = load_acquire(&comm->p2p);

	stats->calls += load_relaxed(&comm->node->calls) +
			load_relaxed(&comm->messages);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		stats->bytes[path] += load_relaxed(&comm->node->bytes[path]);
	stats->remote += load_relaxed(&comm->node->remote_bytes) +
			 load_relaxed(&comm->remote_bytes);
	if (p2p)
		zcoll_p2p_count(p2p, stats);
}

void zcoll_comm_count(struct zcoll_comm *comm, struct zcoll_stats *stats)
{
	zcoll_lock(&comm->lock);
	zcoll_comm_count_unlocked(comm, stats);
	zcoll_unlock(&comm->lock);
}

/*
 * At the start of an event @moved is zero, and becomes the communicator's totals.
 * At the end it becomes the difference, which is what the operation moved.
 */
static void count_since(struct zcoll_op_event *event)
{
	uint64_t *moved = event->trace.moved;
	struct zcoll_stats now = { 0 };

	zcoll_comm_count(event->comm, &now);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		moved[path] = now.bytes[path] - moved[path];
}

void zcoll_instrument_begin(struct zcoll_op_event *event,
			    struct zcoll_comm *comm,
			    const struct zcoll_op_name *op_name,
			    const struct zcoll_op_options *options,
			    size_t bytes,
			    void (*describe)(struct zcoll_op_event *event))
{
	unsigned int sinks;

	event->comm = comm;
	event->observation = (struct zcoll_observation){
		.moment = ZCOLL_BEGIN,
		.operation = op_name->operation,
		.label = op_name->label,
		.sequence = op_name->sequence,
		.bytes = bytes,
		.meta = options->meta,
		.nr_meta = options->nr_meta,
	};
	zcoll_comm_observe(comm, &event->observation);

	/* A communicator that has not been published yet has no trace events. */
	sinks = comm->trace.size ? zcoll_trace_sinks(&comm->trace) : 0;
	event->trace.sinks = 0;
	if (likely(!sinks))
		return;
	event->trace = (struct zcoll_trace_event){
		.comm = &comm->trace,
		.operation = op_name->operation,
		.label = op_name->label,
		.sequence = op_name->sequence,
		.bytes = bytes,
		.peer = -1,
		.sinks = sinks,
	};
	describe(event);
	count_since(event);
	zcoll_trace_begin(&event->trace);
}

void zcoll_instrument_end(struct zcoll_op_event *event, int err)
{
	if (unlikely(event->trace.sinks)) {
		count_since(event);
		zcoll_trace_end(&event->trace, err);
	}
	event->observation.moment = ZCOLL_END;
	event->observation.error = err;
	zcoll_comm_observe(event->comm, &event->observation);
}
