// SPDX-License-Identifier: MIT
/* Builds a batch from the caller's messages, and posts its transfers. */
#include "base/lock.h"
#include "p2p/batch.h"
#include "trace/task.h"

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

int zcoll_batch_post(struct zcoll_batch *batch, struct zcoll_comm *comm,
		     const struct zcoll_op_name *op_name, size_t bytes)
{
	int peer = batch->nr ? batch->items[0].entry.transfer.peer : -1;
	int err = zcoll_transfer_set_init(&batch->transfers, comm, op_name,
					  batch->options.timeout_ns);

	if (err)
		return err;
	zcoll_lock(&comm->lock);
	batch->serial = zcoll_batch_serial(comm);
	zcoll_unlock(&comm->lock);
	zcoll_record_batch(comm->node, batch->serial, op_name, batch->nr, peer,
			   bytes);
	for (size_t i = 0; i < batch->nr; i++)
		zcoll_transfer_set_post(&batch->transfers,
					&batch->items[i].entry,
					batch->tasks ? &batch->tasks[i] : NULL);
	zcoll_transfer_set_expect(&batch->transfers, 0);
	return 0;
}

void zcoll_batch_complete(struct zcoll_batch *batch)
{
	for (size_t i = 0; i < batch->nr; i++) {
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
	zcoll_record_batch_end(batch->transfers.comm->node, batch->serial);
}
