// SPDX-License-Identifier: MIT
/* Messages of an operation that are under way together: the host's, or zcoll's. */
#include <limits.h>
#include <stdio.h>

#include <zcoll/coroutine.h>

#include "mpi/async/progress.h"
#include "mpi/mode.h"
#include "mpi/tree/batch.h"

#define POLLS_BETWEEN_CLOCKS 64
/* After this long, the tools are told of a wait. */
#define SLOW_NS (100 * NSEC_PER_MSEC)

/* The host's part of a message. */
struct posted {
	handle request;
	size_t *length;
};

/* One wait, across all messages of a batch. */
struct wait {
	unsigned int polls;
	uint64_t since;
	bool shown;
};

void batch_init(struct batch *batch, struct operation *op,
		struct zcoll_comm *zcoll, handle links, size_t most)
{
	*batch = (struct batch){ .op = op, .zcoll = zcoll, .links = links };
	batch->messages = operation_alloc(op, most * sizeof(*batch->messages));
	batch->posted = operation_alloc(op, most * sizeof(*batch->posted));
	if (!batch->messages || !batch->posted)
		batch->err = -ENOMEM;
}

static int post(const struct batch *batch, const struct zcoll_message *message,
		handle *request)
{
	int tag = batch->op->comm->tag, count = (int)message->count, err = 0;
	handle type = host.byte;

	if (message->count > INT_MAX) {
		count = 1;
		err = type_of_bytes((int64_t)message->count, &type);
	}
	if (err)
		return err;
	err = message->direction == ZCOLL_SEND ?
		      host.Isend(message->ptr, count, type, message->peer, tag,
				 batch->links, request) :
		      host.Irecv(message->ptr, count, type, message->peer, tag,
				 batch->links, request);
	if (type != host.byte)
		host.Type_free(&type);
	return err;
}

static void add(struct batch *batch, enum zcoll_direction direction, int peer,
		const void *ptr, size_t bytes, size_t *length)
{
	if (is_grave(batch->err))
		return;
	batch->messages[batch->nr] = (struct zcoll_message){
		.direction = direction,
		.peer = peer,
		.type = ZCOLL_U8,
		.ptr = (void *)ptr,
		.count = bytes,
	};
	batch->posted[batch->nr].length = length;
	if (!batch->zcoll)
		batch->err = graver(batch->err,
				    post(batch, &batch->messages[batch->nr],
					 &batch->posted[batch->nr].request));
	batch->nr += !is_grave(batch->err);
}

void batch_send(struct batch *batch, int peer, const void *ptr, size_t bytes)
{
	add(batch, ZCOLL_SEND, peer, ptr, bytes, NULL);
}

void batch_recv(struct batch *batch, int peer, void *ptr, size_t bytes)
{
	add(batch, ZCOLL_RECV_EXACT, peer, ptr, bytes, NULL);
}

void batch_recv_up_to(struct batch *batch, int peer, void *ptr, size_t bytes,
		      size_t *length)
{
	add(batch, ZCOLL_RECV, peer, ptr, bytes, length);
}

static int fail(struct operation *op, int err, const char *what, int peer)
{
	char *text = operation_alloc(op, ABI_MAX_ERROR_STRING);

	if (!text)
		return -ENOMEM;
	snprintf(text, ABI_MAX_ERROR_STRING, "%s: %s rank %d",
		 calls[op->args.call].lower, what, peer);
	op->message = text;
	return err;
}

/* Between two polls of a message with @peer. Only a thread can show an activity. */
static int idle(struct operation *op, struct wait *wait, int peer)
{
	bool blocking = op->args.form == BLOCKING;
	char text[ABI_MAX_ERROR_STRING];
	uint64_t waited;

	if (blocking)
		progress_poll();
	else
		zcoll_coroutine_yield();
	if (++wait->polls % POLLS_BETWEEN_CLOCKS)
		return 0;
	wait->since = wait->since ?: now_ns();
	waited = now_ns() - wait->since;
	if (blocking && waited > SLOW_NS && !wait->shown) {
		snprintf(text, sizeof(text), "%s, for rank %d on another node",
			 calls[op->args.call].lower, peer);
		zcoll_set_activity(text);
		wait->shown = true;
	}
	if (waited > mode_of_process()->timeout_ns)
		return fail(op, -ETIMEDOUT, "timed out waiting for", peer);
	return zcoll_async_error(op->comm->within);
}

static int check_length(struct batch *batch, size_t index, const void *status,
			int err)
{
	const struct zcoll_message *message = &batch->messages[index];
	int64_t length = (int64_t)message->count;
	int class = 0;

	if (err && (host.Error_class(err, &class) || class != ABI_ERR_TRUNCATE))
		return err;
	if (!err)
		host.Get_elements_x(status, host.byte, &length);
	if (batch->posted[index].length)
		*batch->posted[index].length = length;
	if (message->direction == ZCOLL_RECV_EXACT &&
	    (err || length != (int64_t)message->count))
		return fail(batch->op, -EBADMSG,
			    "ranks disagree on a length, here with",
			    message->peer);
	return err ? fail(batch->op, -EMSGSIZE,
			  "there is too little room for the block of",
			  message->peer) :
		     0;
}

static int await(struct batch *batch, size_t index, struct wait *wait)
{
	const struct zcoll_message *message = &batch->messages[index];
	char status[ABI_STATUS_BYTES] ALIGNED(8);
	int done = 0, err;

	while (!(err = host.Test(&batch->posted[index].request, &done,
				 status)) &&
	       !done) {
		err = idle(batch->op, wait, message->peer);
		if (err)
			return err;
	}
	batch->posted[index].request = host.request_null;
	return message->direction == ZCOLL_SEND ?
		       err :
		       check_length(batch, index, status, err);
}

/* Nothing may write to a buffer after the call. But a send cannot be taken back. */
static void abandon(struct batch *batch, size_t index)
{
	handle *request = &batch->posted[index].request;

	if (*request == host.request_null)
		return;
	if (batch->messages[index].direction == ZCOLL_SEND) {
		batch->op->leaks = true;
		host.Request_free(request);
	} else if (!host.Cancel(request)) {
		host.Wait(request, ABI_STATUS_IGNORE);
	}
}

int batch_end(struct batch *batch, int err)
{
	struct wait wait = { 0 };
	size_t nr = batch->nr;

	err = graver(err, batch->err);
	batch->nr = 0;
	if (batch->zcoll)
		return err || !nr ? err :
				    zcoll_batch(batch->zcoll, batch->messages,
						nr, NULL);
	for (size_t i = 0; i < nr; i++) {
		if (!is_grave(err))
			err = graver(err, await(batch, i, &wait));
		if (is_grave(err))
			abandon(batch, i);
	}
	if (wait.shown)
		zcoll_set_activity(NULL);
	return err;
}

int batch_wait(struct batch *batch)
{
	return batch_end(batch, 0);
}
