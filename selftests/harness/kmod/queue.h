/* SPDX-License-Identifier: MIT */
/* Driving a context's ring, by the conventions of util.h. */
#ifndef SELFTESTS_HARNESS_KMOD_QUEUE_H
#define SELFTESTS_HARNESS_KMOD_QUEUE_H

#include "util.h"

struct queue {
	int fd;
	struct zcoll_ring_setup setup;
	struct zcoll_ring_indices *indices;
	struct zcoll_sqe *sqes;
	struct zcoll_cqe *cqes;
};

int try_ring_setup(int fd, uint32_t sq_entries, uint32_t cq_entries);
struct queue queue_open(int fd, uint32_t sq_entries, uint32_t cq_entries);
/* The mapping holds the context open. */
void queue_close(const struct queue *queue);

/* Publishes an entry, for which there must be room. */
void queue_add(const struct queue *queue, struct zcoll_sqe sqe);
int queue_ring(const struct queue *queue);
/* Both of those. */
void queue_submit(const struct queue *queue, struct zcoll_sqe sqe);
int queue_cancel(const struct queue *queue, uint32_t flags, uint64_t user_data);

uint32_t queue_unread(const struct queue *queue);
/* Takes the oldest completion, sleeping in poll() until there is one. */
struct zcoll_cqe queue_wait(const struct queue *queue);
/* Submits @sqe to an idle ring, and waits for it. */
struct zcoll_cqe queue_run(const struct queue *queue, struct zcoll_sqe sqe);

#endif /* SELFTESTS_HARNESS_KMOD_QUEUE_H */
