// SPDX-License-Identifier: MIT
/* Creates requests, which keep their own copy of a call's arguments. */
#include <unistd.h>

#include "async/pool.h"
#include "async/request.h"
#include "async/scheduler.h"
#include "coll/register.h"

/* Copies go to @base, one after another; with no @base they are only measured. */
struct store {
	char *base;
	size_t used;
};

static void *keep(struct store *store, const void *data, size_t size)
{
	size_t offset = store->used;

	if (!data)
		return NULL;
	store->used += round_up(size, sizeof(uint64_t));
	return store->base ? memcpy(store->base + offset, data, size) :
			     (void *)data;
}

static const char *keep_text(struct store *store, const char *text)
{
	return keep(store, text, text ? strlen(text) + 1 : 0);
}

static void keep_options(struct store *store, struct zcoll_op_options *options)
{
	struct zcoll_meta *meta =
		keep(store, options->meta, options->nr_meta * sizeof(*meta));

	options->label = keep_text(store, options->label);
	options->meta = meta;
	for (size_t i = 0; i < options->nr_meta; i++) {
		const struct zcoll_meta copy = {
			keep_text(store, meta[i].key),
			keep_text(store, meta[i].value),
		};

		if (store->base)
			meta[i] = copy;
	}
}

static void keep_call(struct store *store, struct zcoll_call *call, int ranks)
{
	struct zcoll_buf *bufs[] = { &call->in, &call->out };
	size_t bounds = (ranks + 1) * sizeof(size_t);

	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++)
		bufs[i]->iovs =
			keep(store, bufs[i]->iovs,
			     bufs[i]->nr_iovs * sizeof(struct zcoll_iov));
	call->in_bounds = keep(store, call->in_bounds, bounds);
	call->out_bounds = keep(store, call->out_bounds, bounds);
	keep_options(store, &call->options);
}

static struct zcoll_request *new_request(struct zcoll_comm *comm,
					 size_t storage,
					 const struct zcoll_opts *opts)
{
	struct zcoll_request *request = zcoll_pool_get(sizeof(*request));

	if (!request)
		return NULL;
	memset(request, 0, offsetof(struct zcoll_request, room));
	request->refs = 1;
	request->comm = zcoll_comm_get(comm);
	request->fd = -1;
	request->blocks = zcoll_opts_block(opts);
	if (opts) {
		request->persistent = opts->flags & ZCOLL_PERSISTENT;
		request->starts_here = opts->flags & ZCOLL_START_HERE;
		request->stream = zcoll_stream_get(opts->stream);
		request->event = zcoll_event_get(opts->event);
		request->done = opts->done;
		request->done_arg = opts->done_arg;
	}
	request->storage_bytes = storage;
	request->storage = storage > sizeof(request->room) ?
				   zcoll_pool_get(storage) :
				   request->room;
	if (request->storage)
		return request;
	zcoll_request_put(request);
	return NULL;
}

void zcoll_request_put(struct zcoll_request *request)
{
	if (__atomic_sub_fetch(&request->refs, 1, __ATOMIC_ACQ_REL))
		return;
	if (request->persistent)
		zcoll_comm_deregister_owner(request->comm, request);
	zcoll_schedule_free(&request->schedule);
	if (request->fd >= 0)
		close(request->fd);
	if (request->storage && request->storage != request->room)
		zcoll_pool_put(request->storage, request->storage_bytes);
	zcoll_op_put(request->op);
	zcoll_event_put(request->event);
	zcoll_stream_put(request->stream);
	zcoll_comm_put(request->comm);
	zcoll_pool_put(request, sizeof(*request));
}

/* Peers never read a buffer that travels in the slots. */
static int register_buf(struct zcoll_request *request,
			const struct zcoll_buf *buf)
{
	int err = 0;

	if (!request->persistent || buf->len <= ZCOLL_SMALL_BYTES)
		return 0;
	for (size_t done = 0, len; !err && done < buf->len; done += len) {
		char *ptr;

		len = zcoll_buf_run(buf, done, buf->len - done, &ptr);
		err = zcoll_comm_register(request->comm, request, ptr, len);
	}
	return err;
}

/* Passes our reference to the caller, or drops it. */
static int launch(struct zcoll_request *request, const struct zcoll_opts *opts,
		  int err)
{
	bool wanted = !err && opts && opts->request;

	/* Set it before the start, since the callback may read it. */
	if (wanted)
		*opts->request = request;
	if (!err && !request->persistent)
		err = zcoll_scheduler_start(request);
	if (!err && zcoll_opts_block(opts))
		err = zcoll_request_wait(request, UINT64_MAX);
	if (wanted && err)
		*opts->request = NULL;
	if (!wanted || err)
		zcoll_request_put(request);
	return err;
}

int zcoll_request_collective(struct zcoll_comm *comm,
			     const struct zcoll_call *given,
			     const struct zcoll_opts *opts)
{
	struct zcoll_call call = *given;
	struct zcoll_request *request;
	struct store store = { 0 };
	int err;

	if (zcoll_opts_block(opts) &&
	    zcoll_scheduler_may_wait("a blocking call"))
		return -EDEADLK;
	keep_call(&store, &call, comm->size);
	request = new_request(comm, store.used, opts);
	if (!request)
		return zcoll_no_memory();
	store = (struct store){ request->storage, 0 };
	keep_call(&store, &call, comm->size);
	request->call = call;

	err = zcoll_schedule_init(&request->schedule, comm, &request->call, opts ? opts->algorithm : NULL) ?:
		      register_buf(request, &call.in);
	if (!err && (call.signature.opcode == ZCOLL_OP_ALLREDUCE ||
		     call.signature.opcode == ZCOLL_OP_ALLREDUCE_COALESCED))
		err = register_buf(request, &call.out);
	return launch(request, opts, err);
}

int zcoll_request_batch(struct zcoll_comm *comm,
			const struct zcoll_batch *model,
			const struct zcoll_message *messages, size_t nr,
			const struct zcoll_opts *opts)
{
	size_t items = zcoll_batch_size(messages, nr);
	struct zcoll_op_options options = model->options;
	struct store store = { NULL, items };
	struct zcoll_request *request;
	int err = 0;

	keep_options(&store, &options);
	request = new_request(comm, store.used, opts);
	if (!request)
		return zcoll_no_memory();
	store = (struct store){ request->storage, items };
	keep_options(&store, &options);
	request->is_batch = true;
	request->batch.operation = model->operation;
	request->batch.options = options;
	zcoll_batch_build(&request->batch, messages, nr, request->storage);

	for (size_t i = 0; !err && i < nr; i++)
		if (messages[i].direction == ZCOLL_SEND)
			err = register_buf(
				request,
				&request->batch.items[i].entry.transfer.buf);
	return launch(request, opts, err);
}
