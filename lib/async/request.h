/* SPDX-License-Identifier: MIT */
/* An operation that outlives its call: what it is, apart from when it runs. */
#ifndef ZCOLL_ASYNC_REQUEST_H
#define ZCOLL_ASYNC_REQUEST_H

#include "p2p/batch.h"
#include "coll/schedule.h"

#define ZCOLL_REQUEST_STORAGE KIB

/**
 * struct zcoll_request
 * @refs: the caller's handle, and each run that has not ended
 * @comm: as the caller gave it; we hold a reference
 * @is_batch: which of @call and @batch it is
 * @persistent: it may be started again, and has registered its buffers
 * @blocks: its caller waits for it
 * @call: a collective
 * @batch: or messages
 * @schedule: the collective's, or NULL
 * @stream: NULL, or where each run goes; we hold a reference
 * @event: NULL, or what each run records; likewise
 * @done: NULL, or the callback
 * @done_arg: for it
 * @op: the latest, or NULL; we hold a reference. Under the schedule's lock.
 * @fd: an eventfd, or -1. Likewise.
 * @storage: for copies of what the call points to; @room, if that is enough
 * @room: see @storage
 */
struct zcoll_request {
	size_t refs;
	struct zcoll_comm *comm;
	bool is_batch;
	bool persistent;
	bool blocks;
	union {
		struct zcoll_call call;
		struct zcoll_batch batch;
	};
	struct zcoll_schedule *schedule;
	struct zcoll_stream *stream;
	struct zcoll_event *event;
	zcoll_done_fn done;
	void *done_arg;
	struct zcoll_op *op;
	int fd;
	char *storage;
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

/* These make a request and do with it as @opts say: waiting, if they block. */
int zcoll_request_collective(struct zcoll_comm *comm,
			     const struct zcoll_call *call,
			     const struct zcoll_opts *opts);
int zcoll_request_batch(struct zcoll_comm *comm,
			const struct zcoll_batch *template,
			const struct zcoll_message *messages, size_t nr,
			const struct zcoll_opts *opts);

void zcoll_request_put(struct zcoll_request *request);

#endif /* ZCOLL_ASYNC_REQUEST_H */
