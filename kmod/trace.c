// SPDX-License-Identifier: GPL-2.0-only
/*
 * Defines the tracepoints, and handles those that user space emits. The status
 * area tells each context which of them are enabled, and the TRACE opcode fires
 * them.
 */
#include <linux/ctype.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#include "registry.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

/*
 * The enabled tracepoints. Under zcoll_registry_lock, as is each write of
 * &zcoll_status.tracing.
 */
static u64 zcoll_tracing;

/* @ctx is in the registry by now, so it misses no later change. */
void zcoll_trace_join(struct zcoll_context *ctx)
{
	mutex_lock(&zcoll_registry_lock);
	WRITE_ONCE(ctx->status->tracing, zcoll_tracing);
	mutex_unlock(&zcoll_registry_lock);
}

/* Runs under tracepoints_mutex, so it must not wait for any one job. */
static void zcoll_set_tracing(enum zcoll_tracepoint tracepoint, bool on)
{
	struct zcoll_context *ctx;

	mutex_lock(&zcoll_registry_lock);
	if (on)
		zcoll_tracing |= BIT_ULL(tracepoint);
	else
		zcoll_tracing &= ~BIT_ULL(tracepoint);
	for (ctx = zcoll_registry_find(0); ctx; ctx = zcoll_registry_find(ctx->id + 1)) {
		WRITE_ONCE(ctx->status->tracing, zcoll_tracing);
		cond_resched();
	}
	mutex_unlock(&zcoll_registry_lock);
}

/* Called for a tracepoint's first probe, and when its last has gone. */
#define ZCOLL_DEFINE_HOOKS(name, NAME)                         \
	int zcoll_##name##_on(void)                            \
	{                                                      \
		zcoll_set_tracing(ZCOLL_TRACEPOINT_##NAME, true);   \
		return 0;                                      \
	}                                                      \
	void zcoll_##name##_off(void)                          \
	{                                                      \
		zcoll_set_tracing(ZCOLL_TRACEPOINT_##NAME, false);  \
	}

ZCOLL_DEFINE_HOOKS(collective_begin, COLLECTIVE_BEGIN)
ZCOLL_DEFINE_HOOKS(collective_end, COLLECTIVE_END)
ZCOLL_DEFINE_HOOKS(message_begin, MESSAGE_BEGIN)
ZCOLL_DEFINE_HOOKS(message_end, MESSAGE_END)

/* Makes @text one printable word, so that it cannot forge a field or a line. */
static void zcoll_make_printable(char *text, size_t size)
{
	size_t i, len = strnlen(text, size - 1);

	for (i = 0; i < len; i++)
		if (!isascii(text[i]) || !isgraph(text[i]) || text[i] == '=')
			text[i] = '_';
	memset(text + len, 0, size - len);
}

static int zcoll_record_read(struct zcoll_trace_record *record,
			     const struct zcoll_sqe *sqe)
{
	int err;

	if (sqe->length < offsetofend(struct zcoll_trace_record, label))
		return -EINVAL;
	if (sqe->length > PAGE_SIZE)
		return -E2BIG;
	err = copy_struct_from_user(record, sizeof(*record),
				    u64_to_user_ptr(sqe->value), sqe->length);
	if (err)
		return err;
	if (record->__reserved)
		return -EOPNOTSUPP;
	if (record->rank >= record->size || record->error > 0 ||
	    record->error < -MAX_ERRNO)
		return -EINVAL;
	zcoll_make_printable(record->operation, sizeof(record->operation));
	zcoll_make_printable(record->path, sizeof(record->path));
	zcoll_make_printable(record->algorithm, sizeof(record->algorithm));
	zcoll_make_printable(record->label, sizeof(record->label));
	return 0;
}

static int zcoll_trace_start(struct zcoll_request *req)
{
	struct zcoll_trace_record record;
	int err;

	/*
	 * A worker cannot read the record, and is not the task that the event
	 * is about.
	 */
	if (current->mm != req->ctx->mm)
		return -EINVAL;
	err = zcoll_record_read(&record, &req->sqe);
	if (err)
		return err;

	switch (record.tracepoint) {
	case ZCOLL_TRACEPOINT_COLLECTIVE_BEGIN:
		trace_zcoll_collective_begin(&record);
		return 0;
	case ZCOLL_TRACEPOINT_COLLECTIVE_END:
		trace_zcoll_collective_end(&record);
		return 0;
	case ZCOLL_TRACEPOINT_MESSAGE_BEGIN:
		trace_zcoll_message_begin(&record);
		return 0;
	case ZCOLL_TRACEPOINT_MESSAGE_END:
		trace_zcoll_message_end(&record);
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

const struct zcoll_request_ops *zcoll_trace_ops(void)
{
	static const struct zcoll_request_ops ops = {
		.size = sizeof(struct zcoll_request),
		.uses = ZCOLL_USES_LENGTH | ZCOLL_USES_VALUE,
		.start = zcoll_trace_start,
	};

	return &ops;
}
