// SPDX-License-Identifier: MIT
#include <poll.h>

#include "queue.h"

#define PATIENCE_MS 120000

static int ring_setup(int fd, struct zcoll_ring_setup *setup,
		      uint32_t sq_entries, uint32_t cq_entries)
{
	*setup = (struct zcoll_ring_setup){
		.size = sizeof(*setup),
		.sq_entries = sq_entries,
		.cq_entries = cq_entries,
	};
	return command(fd, ZCOLL_IOC_RING_SETUP, setup);
}

int try_ring_setup(int fd, uint32_t sq_entries, uint32_t cq_entries)
{
	struct zcoll_ring_setup setup;

	return ring_setup(fd, &setup, sq_entries, cq_entries);
}

struct queue queue_open(int fd, uint32_t sq_entries, uint32_t cq_entries)
{
	struct queue queue = { .fd = fd };
	char *memory;

	must(!ring_setup(fd, &queue.setup, sq_entries, cq_entries));
	memory = mmap(NULL, queue.setup.bytes, PROT_RW, MAP_SHARED, fd, 0);
	must(memory != MAP_FAILED);
	queue.indices = (void *)memory;
	queue.sqes = (void *)(memory + queue.setup.sq_offset);
	queue.cqes = (void *)(memory + queue.setup.cq_offset);
	return queue;
}

void queue_close(const struct queue *queue)
{
	must(!munmap(queue->indices, queue->setup.bytes));
}

void queue_add(const struct queue *queue, struct zcoll_sqe sqe)
{
	struct zcoll_ring_indices *indices = queue->indices;
	uint32_t head = __atomic_load_n(&indices->sq_head, __ATOMIC_ACQUIRE);
	uint32_t tail = indices->sq_tail;

	must(tail - head < queue->setup.sq_entries);
	queue->sqes[tail % queue->setup.sq_entries] = sqe;
	__atomic_store_n(&indices->sq_tail, tail + 1, __ATOMIC_RELEASE);
}

int queue_ring(const struct queue *queue)
{
	struct zcoll_ring_submit arg = { .size = sizeof(arg) };

	return command(queue->fd, ZCOLL_IOC_RING_SUBMIT, &arg);
}

void queue_submit(const struct queue *queue, struct zcoll_sqe sqe)
{
	queue_add(queue, sqe);
	must(!queue_ring(queue));
}

int queue_cancel(const struct queue *queue, uint32_t flags, uint64_t user_data)
{
	struct zcoll_ring_cancel arg = { sizeof(arg), flags, user_data };

	return command(queue->fd, ZCOLL_IOC_RING_CANCEL, &arg);
}

uint32_t queue_unread(const struct queue *queue)
{
	return __atomic_load_n(&queue->indices->cq_tail, __ATOMIC_ACQUIRE) -
	       queue->indices->cq_head;
}

struct zcoll_cqe queue_wait(const struct queue *queue)
{
	struct pollfd readable = { .fd = queue->fd, .events = POLLIN };
	uint32_t head = queue->indices->cq_head;
	struct zcoll_cqe cqe;

	while (!queue_unread(queue))
		must(poll(&readable, 1, PATIENCE_MS));
	cqe = queue->cqes[head % queue->setup.cq_entries];
	__atomic_store_n(&queue->indices->cq_head, head + 1, __ATOMIC_RELEASE);
	return cqe;
}

struct zcoll_cqe queue_run(const struct queue *queue, struct zcoll_sqe sqe)
{
	queue_submit(queue, sqe);
	return queue_wait(queue);
}
