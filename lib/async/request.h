/* SPDX-License-Identifier: MIT */
/*
 * A request describes an operation that outlives its call. Each execution of it
 * is an op; see scheduler.h.
 */
#ifndef ZCOLL_ASYNC_REQUEST_H
#define ZCOLL_ASYNC_REQUEST_H

#include "p2p/batch.h"
#include "coll/schedule.h"

#define ZCOLL_REQUEST_STORAGE KIB

/**
 * struct zcoll_request
 * @refs: one for the caller's handle, and one for each op that has not ended
 * @comm: as the caller gave it; we hold a reference
 * @is_batch: @batch is valid, and not @call
 * @persistent: it may be started again, and has registered its buffers
 * @blocks: its caller waits for it
 * @starts_here: it has ZCOLL_START_HERE
 * @schedule: the collective's
 * @stream: the stream that each op is added to, with a reference; or NULL
 * @event: the event that each op records, with a reference; or NULL
 * @done: the completion callback, or NULL
 * @op: the latest op, with a reference; or NULL. Under the scheduler's lock.
 * @fd: an eventfd, or -1. Under the scheduler's lock.
 * @storage: holds copies of what the call points to; it is @room if they fit
 *           there
 */
struct zcoll_request {
	size_t refs;
	struct zcoll_comm *comm;
	bool is_batch;
	bool persistent;
	bool blocks;
	bool starts_here;
	union {
		struct zcoll_call call;
		struct zcoll_batch batch;
	};
	struct zcoll_schedule schedule;
	struct zcoll_stream *stream;
	struct zcoll_event *event;
	zcoll_done_fn done;
	void *done_arg;
	struct zcoll_op *op;
	int fd;
	char *storage;
	size_t storage_bytes;
	char room[ZCOLL_REQUEST_STORAGE] ALIGNED(16);
};

static inline bool zcoll_opts_block(const struct zcoll_opts *opts)
{
	return !opts ||
	       !(opts->request || opts->stream || opts->event || opts->done);
}

static inline const char *
zcoll_request_name(const struct zcoll_request *request)
{
	return request->is_batch ?
		       request->batch.operation :
		       zcoll_operations[request->call.signature.opcode].name;
}

/*
 * These create a request, start it unless it is persistent, and wait for it if
 * @opts block. Only the operation and options of @model are used.
 */
int zcoll_request_collective(struct zcoll_comm *comm,
			     const struct zcoll_call *call,
			     const struct zcoll_opts *opts);
int zcoll_request_batch(struct zcoll_comm *comm,
			const struct zcoll_batch *model,
			const struct zcoll_message *messages, size_t nr,
			const struct zcoll_opts *opts);

void zcoll_request_put(struct zcoll_request *request);

#endif /* ZCOLL_ASYNC_REQUEST_H */
