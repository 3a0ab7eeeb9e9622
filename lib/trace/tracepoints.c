// SPDX-License-Identifier: MIT
/*
 * The sink for the module's tracepoints. Each event is one ring entry and one
 * doorbell call, made on the thread that runs the operation, so the kernel
 * records the right task and time.
 *
 * The ring is in a context of its own. In the context of the completion queue,
 * every completion would wake that queue's thread, and so disturb the
 * scheduling that is being traced.
 */
#include "base/error.h"
#include "base/lock.h"
#include "kdev/domain.h"
#include "kdev/kring.h"
#include "trace/sinks.h"
#include "trace/switch.h"

#define RETRY_NS NSEC_PER_SEC

/**
 * struct tracer - lasts until the last communicator is closed
 * @lock: guards the fields below. It is innermost, so it is never held while a
 *        domain is created or put.
 * @domain: created for the first event, or for a communicator that has no
 *          domain
 * @ring: created for the first event, and empty whenever @lock is free
 * @retry_at: after a failure to create those, when to try again; read without
 *            the lock
 */
static struct tracer {
	pthread_mutex_t lock;
	size_t nr_comms;
	struct zcoll_domain *domain;
	struct zcoll_kring ring;
	uint64_t retry_at;
} tracer = { .lock = PTHREAD_MUTEX_INITIALIZER };

/*
 * The domain lasts while the caller's communicator is open. Returns NULL, with
 * the message set, on failure.
 */
static struct zcoll_domain *own_domain(void)
{
	struct zcoll_domain *made;

	if (load_acquire(&tracer.domain))
		return tracer.domain;
	if (zcoll_domain_create(zcoll_random(), &made))
		return NULL;
	zcoll_lock(&tracer.lock);
	if (!tracer.domain) {
		store_release(&tracer.domain, made);
		made = NULL;
	}
	zcoll_unlock(&tracer.lock);
	if (made)
		zcoll_domain_put(made);
	return tracer.domain;
}

/*
 * Every status area shows which tracepoints are on. An older module shows none.
 */
static bool tracepoints_open(struct zcoll_trace_comm *comm)
{
	struct zcoll_domain *domain = comm->domain;

	zcoll_lock(&tracer.lock);
	tracer.nr_comms++;
	zcoll_unlock(&tracer.lock);
	domain = domain ?: own_domain();
	if (domain)
		comm->state[ZCOLL_SINK_KERNEL] =
			(void *)&domain->status->tracing;
	return false;
}

static void tracepoints_close(struct zcoll_trace_comm *comm)
{
	struct zcoll_domain *domain = NULL;

	comm->state[ZCOLL_SINK_KERNEL] = NULL;
	zcoll_lock(&tracer.lock);
	if (!--tracer.nr_comms) {
		zcoll_kring_close(&tracer.ring);
		domain = tracer.domain;
		tracer.domain = NULL;
	}
	zcoll_unlock(&tracer.lock);
	if (domain)
		zcoll_domain_put(domain);
}

static bool tracepoints_switched_on(const struct zcoll_trace_comm *comm)
{
	return zcoll_trace_tracepoints(comm);
}

static bool open_ring(void)
{
	struct zcoll_domain *domain = own_domain();
	bool open;

	if (!domain)
		return false;
	zcoll_lock(&tracer.lock);
	open = tracer.ring.indices ||
	       !zcoll_kring_open(&tracer.ring, domain->context_fd, 1, 1);
	zcoll_unlock(&tracer.lock);
	return open;
}

/* The entry completes within the doorbell call. If that fails, it is lost. */
static void submit(const struct zcoll_trace_record *record)
{
	const struct zcoll_sqe sqe = {
		.opcode = ZCOLL_SQE_TRACE,
		.length = sizeof(*record),
		.value = (uintptr_t)record,
	};
	struct zcoll_cqe cqe;

	zcoll_lock(&tracer.lock);
	if (tracer.ring.indices) {
		zcoll_kring_add(&tracer.ring, &sqe);
		zcoll_kring_submit(&tracer.ring);
		zcoll_kring_retract(&tracer.ring);
		zcoll_kring_reap(&tracer.ring, &cqe);
	}
	zcoll_unlock(&tracer.lock);
}

static void hand_over(const struct zcoll_trace_event *event, bool ended)
{
	struct zcoll_trace_record record;

	if (zcoll_trace_describe(&record, event, ended) &&
	    (zcoll_trace_tracepoints(event->comm) & BIT(record.tracepoint)))
		submit(&record);
}

/*
 * The ring is created only here. At the end of an operation, a failure to
 * create it would overwrite the operation's error message.
 */
static void tracepoints_begin(struct zcoll_trace_event *event)
{
	if (event->begin_ns < load_relaxed(&tracer.retry_at))
		return;
	if (open_ring()) {
		hand_over(event, false);
		return;
	}
	zcoll_notice("this process is missing from the trace: %s",
		     zcoll_last_error());
	store_relaxed(&tracer.retry_at, event->begin_ns + RETRY_NS);
}

static void tracepoints_end(struct zcoll_trace_event *event)
{
	hand_over(event, true);
}

static void tracepoints_before_fork(void)
{
	zcoll_lock(&tracer.lock);
}

/* The child has none of the mappings, and the domain closes its own descriptors. */
static void tracepoints_after_fork(bool in_child)
{
	if (in_child) {
		tracer.nr_comms = 0;
		tracer.domain = NULL;
		tracer.ring.indices = NULL;
	}
	zcoll_unlock(&tracer.lock);
}

const struct zcoll_sink zcoll_tracepoints_sink = {
	.open = tracepoints_open,
	.close = tracepoints_close,
	.switched_on = tracepoints_switched_on,
	.begin = tracepoints_begin,
	.end = tracepoints_end,
	.before_fork = tracepoints_before_fork,
	.after_fork = tracepoints_after_fork,
};
