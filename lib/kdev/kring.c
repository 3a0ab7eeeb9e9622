// SPDX-License-Identifier: MIT
/* Setting up the module's ring, and its ioctls. */
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/error.h"
#include "kdev/kring.h"

int zcoll_kring_open(struct zcoll_kring *ring, int context_fd,
		     uint32_t sq_entries, uint32_t cq_entries)
{
	struct zcoll_ring_setup setup = {
		.size = sizeof(setup),
		.sq_entries = sq_entries,
		.cq_entries = cq_entries,
	};
	char *memory;

	if (ioctl(context_fd, ZCOLL_IOC_RING_SETUP, &setup))
		return zcoll_errno("the module cannot make a ring");
	memory = mmap(NULL, setup.bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
		      context_fd, 0);
	if (memory == MAP_FAILED)
		return zcoll_errno("cannot map the module's ring");
	*ring = (struct zcoll_kring){
		.fd = context_fd,
		.indices = (void *)memory,
		.sqes = (void *)(memory + setup.sq_offset),
		.cqes = (void *)(memory + setup.cq_offset),
		.bytes = setup.bytes,
		.sq_entries = sq_entries,
		.cq_entries = cq_entries,
	};
	return 0;
}

void zcoll_kring_close(struct zcoll_kring *ring)
{
	if (ring->indices)
		munmap(ring->indices, ring->bytes);
	ring->indices = NULL;
}

int zcoll_kring_enter(struct zcoll_kring *ring, uint32_t flags)
{
	struct zcoll_ring_submit submit = { .size = sizeof(submit),
					    .flags = flags };

	store_release(&ring->indices->sq_tail, ring->sq_tail);
	if (ioctl(ring->fd, ZCOLL_IOC_RING_SUBMIT, &submit))
		return last_errno();
	return 0;
}

int zcoll_kring_submit(struct zcoll_kring *ring)
{
	return zcoll_kring_queued(ring) ? zcoll_kring_enter(ring, 0) : 0;
}

void zcoll_kring_cancel(struct zcoll_kring *ring, uint64_t user_data)
{
	struct zcoll_ring_cancel cancel = {
		.size = sizeof(cancel),
		.user_data = user_data,
	};

	ioctl(ring->fd, ZCOLL_IOC_RING_CANCEL, &cancel);
}
