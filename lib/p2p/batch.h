/* SPDX-License-Identifier: MIT */
/* A point-to-point operation: one message, or several that run at once. */
#ifndef ZCOLL_P2P_BATCH_H
#define ZCOLL_P2P_BATCH_H

#include "p2p/transfer_set.h"

/* One message. The fields of @entry.transfer are as the caller gave them. */
struct zcoll_batch_item {
	struct zcoll_transfer_entry entry;
	struct zcoll_envelope *envelope;
};

/*
 * @tasks is NULL, or has a profiler task for each item. It is set before each
 * execution.
 */
struct zcoll_batch {
	const char *operation;
	struct zcoll_op_options options;
	struct zcoll_batch_item *items;
	size_t nr;
	uint64_t serial;
	struct zcoll_task *tasks;
	struct zcoll_transfer_set transfers;
	struct zcoll_op_event event;
};

/* Counts one more operation. The caller has the communicator's lock. */
static inline uint64_t zcoll_batch_serial(struct zcoll_comm *comm)
{
	zcoll_counter_add(&comm->messages, 1);
	return comm->messages;
}

/* Bytes of storage that zcoll_batch_build() needs for these checked messages. */
size_t zcoll_batch_size(const struct zcoll_message *messages, size_t nr);

void zcoll_batch_build(struct zcoll_batch *batch,
		       const struct zcoll_message *messages, size_t nr,
		       void *storage);

size_t zcoll_batch_bytes(const struct zcoll_batch *batch);

/*
 * Posts the transfers and prepares the set's waiter. @comm is not a group, and
 * @bytes is zcoll_batch_bytes(). An error has failed the communicator.
 */
int zcoll_batch_post(struct zcoll_batch *batch, struct zcoll_comm *comm,
		     const struct zcoll_op_name *op_name, size_t bytes);

/* Fills in the caller's envelopes, after a wait that has succeeded. */
void zcoll_batch_complete(struct zcoll_batch *batch);

#endif /* ZCOLL_P2P_BATCH_H */
