/* SPDX-License-Identifier: MIT */
/* A point-to-point operation: one message, or several that run at once. */
#ifndef ZCOLL_P2P_BATCH_H
#define ZCOLL_P2P_BATCH_H

#include "p2p/transfer_set.h"

/* @peer and the rest of the parcel's transfer are as the caller gave them. */
struct zcoll_batch_item {
	struct zcoll_transfer_entry entry;
	struct zcoll_envelope *envelope;
};

/* @tasks is NULL, or has one for each letter; it is set before each run. */
struct zcoll_batch {
	const char *operation;
	struct zcoll_op_options options;
	struct zcoll_batch_item *items;
	size_t nr;
	uint64_t serial;
	struct zcoll_task *tasks;
	struct zcoll_transfer_set transfers;
	struct zcoll_trace_event event;
};

/* Bytes of storage that zcoll_batch_build() needs for these checked messages. */
size_t zcoll_batch_size(const struct zcoll_message *messages, size_t nr);

void zcoll_batch_build(struct zcoll_batch *batch,
		       const struct zcoll_message *messages, size_t nr,
		       void *storage);

size_t zcoll_batch_bytes(const struct zcoll_batch *batch);

/* Posts the messages and readies the traffic's waiter. @comm is no group. */
int zcoll_batch_begin(struct zcoll_batch *batch, struct zcoll_comm *comm);

/* Follows the wait, or a beginning that failed. Returns @err. */
int zcoll_batch_end(struct zcoll_batch *batch, int err);

/* Runs checked messages as @opts say: our own checked copy, or NULL. */
int zcoll_comm_batch(struct zcoll_comm *comm, const char *operation,
		     const struct zcoll_message *messages, size_t nr,
		     const struct zcoll_op_options *options,
		     const struct zcoll_opts *opts);

#endif /* ZCOLL_P2P_BATCH_H */
