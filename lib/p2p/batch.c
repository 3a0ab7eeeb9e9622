// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "p2p/batch.h"
#include "coll/profiler.h"
#include "async/request.h"
#include "coll/instrument.h"

/* A blocking batch that needs no more than this allocates nothing. */
#define STACK_STORAGE (4 * KIB)

size_t zcoll_batch_size(const struct zcoll_message *messages, size_t nr)
{
	size_t size = nr * sizeof(struct zcoll_batch_item);

	for (size_t i = 0; i < nr; i++)
		size += messages[i].nr_spans * sizeof(struct zcoll_iov);
	return size;
}

static struct zcoll_buf describe(const struct zcoll_message *message,
				 struct zcoll_iov *iovs)
{
	unsigned int shift = zcoll_type_shift(message->type);
	struct zcoll_buf buf = { 0 };

	if (!message->nr_spans)
		return zcoll_flat(message->ptr, message->count << shift);
	for (size_t i = 0; i < message->nr_spans; i++)
		zcoll_buf_append(&buf, iovs, message->spans[i].ptr,
				 message->spans[i].count << shift);
	return buf;
}

void zcoll_batch_build(struct zcoll_batch *batch,
		       const struct zcoll_message *messages, size_t nr,
		       void *storage)
{
	struct zcoll_batch_item *items = storage;
	struct zcoll_iov *iovs = (struct zcoll_iov *)(items + nr);

	batch->items = items;
	batch->nr = nr;
	batch->tasks = NULL;
	for (size_t i = 0; i < nr; i++) {
		const struct zcoll_message *message = &messages[i];

		items[i].entry.transfer = (struct zcoll_transfer){
			.direction = message->direction,
			.context = ZCOLL_CONTEXT_USER,
			.type = message->type,
			.peer = message->peer,
			.tag = message->tag,
			.buf = describe(message, iovs),
		};
		items[i].envelope = message->direction == ZCOLL_SEND ?
					    NULL :
					    message->envelope;
		iovs += message->nr_spans;
	}
}

size_t zcoll_batch_bytes(const struct zcoll_batch *batch)
{
	size_t bytes = 0;

	for (size_t i = 0; i < batch->nr; i++)
		bytes += batch->items[i].entry.transfer.buf.len;
	return bytes;
}

static void observe(const struct zcoll_batch *batch,
		    const struct zcoll_comm *comm, enum zcoll_moment moment,
		    int err)
{
	struct zcoll_observation observation = {
		.moment = moment,
		.error = err,
		.operation = batch->operation,
		.label = batch->options.label,
		.meta = batch->options.meta,
		.nr_meta = batch->options.nr_meta,
	};

	if (!comm->observer)
		return;
	observation.bytes = zcoll_batch_bytes(batch);
	zcoll_comm_observe(comm, &observation);
}

static void record(struct zcoll_batch *batch, struct zcoll_comm *comm)
{
	int peer = batch->nr ? batch->items[0].entry.transfer.peer : -1;

	batch->serial =
		__atomic_add_fetch(&comm->messages, 1, __ATOMIC_RELAXED);
	zcoll_record_batch(comm->node, batch->serial, &batch->transfers.op_name,
			   batch->nr, peer, zcoll_batch_bytes(batch));
}

int zcoll_batch_begin(struct zcoll_batch *batch, struct zcoll_comm *comm)
{
	const struct zcoll_op_name op_name = {
		.operation = batch->operation,
		.label = batch->options.label,
	};
	struct zcoll_trace_event *outer = zcoll_trace_current;
	int err;

	observe(batch, comm, ZCOLL_BEGIN, 0);
	zcoll_instrument_batch(&batch->event, comm, batch);
	err = zcoll_transfer_set_init(&batch->transfers, comm, &op_name,
				      batch->options.timeout_ns);
	if (err)
		return err;
	record(batch, comm);
	zcoll_trace_current = batch->event.sinks ? &batch->event : NULL;
	for (size_t i = 0; i < batch->nr; i++)
		zcoll_transfer_set_post(&batch->transfers,
					&batch->items[i].entry,
					batch->tasks ? &batch->tasks[i] : NULL);
	zcoll_transfer_set_expect(&batch->transfers, 0);
	zcoll_trace_current = outer;
	return 0;
}

int zcoll_batch_end(struct zcoll_batch *batch, int err)
{
	for (size_t i = 0; !err && i < batch->nr; i++) {
		const struct zcoll_batch_item *item = &batch->items[i];
		const struct zcoll_transfer *transfer = &item->entry.transfer;

		if (item->envelope)
			*item->envelope = (struct zcoll_envelope){
				.rank = transfer->from,
				.tag = (int)transfer->from_tag,
				.count = transfer->len >>
					 zcoll_type_shift(transfer->type),
			};
	}
	if (!err)
		zcoll_record_batch_end(batch->transfers.comm->node,
				       batch->serial);
	zcoll_instrument_end(&batch->event, err);
	observe(batch, batch->transfers.comm, ZCOLL_END, err);
	return err;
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

	storage = size > sizeof(stack) ? malloc(size) : stack;
	if (!storage)
		return zcoll_no_memory();
	zcoll_batch_build(&batch, messages, nr, storage);
	if (zcoll_has_plugin(comm->members[0]))
		batch.tasks = zcoll_profiler_batch(comm->members[0], &batch);
	err = zcoll_batch_begin(&batch, comm->members[0]) ?:
		      zcoll_waiter_run(&batch.transfers.waiter);
	zcoll_batch_end(&batch, err);
	if (batch.tasks)
		free(batch.tasks);
	if (storage != stack)
		free(storage);
	return zcoll_comm_share_failure(comm, err);
}
