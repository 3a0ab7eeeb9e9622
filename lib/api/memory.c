// SPDX-License-Identifier: MIT
/* Entry points: library memory and registration. */
#include "api/check.h"
#include "coll/register.h"

int zcoll_alloc_flags(void **ptr, size_t bytes, unsigned int flags)
{
	struct zcoll_arena *arena;
	int err = zcoll_check_result("alloc", ptr);

	if (err)
		return err;
	if (flags & ~ZCOLL_ALLOC_COPY_ON_FORK)
		return zcoll_error(-EINVAL, "alloc: unknown flags %#x",
				   flags & ~ZCOLL_ALLOC_COPY_ON_FORK);
	if (!bytes)
		return 0;
	zcoll_process_init();
	err = zcoll_arena_get(&arena);
	if (err)
		return err;
	if (flags & ZCOLL_ALLOC_COPY_ON_FORK)
		err = zcoll_arena_alloc_copy_on_fork(bytes, ptr);
	else
		err = zcoll_arena_alloc_shared(bytes, ptr);
	if (err)
		zcoll_arena_put();
	return err;
}

int zcoll_alloc(void **ptr, size_t bytes)
{
	return zcoll_alloc_flags(ptr, bytes, 0);
}

int zcoll_free(void *ptr)
{
	bool inherited = zcoll_arena_inherited(ptr);

	if (!ptr)
		return 0;
	if (inherited ? zcoll_arena_free_inherited(ptr) : zcoll_arena_free(ptr))
		return zcoll_error(
			-EINVAL,
			"free: %p is not from zcoll_alloc, or is free already",
			ptr);
	if (!inherited)
		zcoll_arena_put();
	return 0;
}

int zcoll_register(struct zcoll_comm *comm, const void *ptr, size_t bytes)
{
	int err = zcoll_check_comm("register", comm);

	if (err)
		return err;
	if (!ptr && bytes)
		return zcoll_error(-EINVAL, "register: the buffer is NULL");
	if (bytes > PTRDIFF_MAX || (uintptr_t)ptr + bytes < bytes)
		return zcoll_error(-EINVAL,
				   "register: %zu bytes is no buffer's size",
				   bytes);
	return zcoll_comm_register(comm, NULL, ptr, bytes);
}

int zcoll_deregister(struct zcoll_comm *comm, const void *ptr)
{
	return zcoll_check_comm("deregister", comm) ?:
		       zcoll_comm_deregister(comm, ptr);
}
