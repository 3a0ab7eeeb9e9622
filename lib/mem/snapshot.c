// SPDX-License-Identifier: MIT
/* Copying shared segments for a forked child; see snapshot.h. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "mem/snapshot.h"

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

int zcoll_snapshot_guard(struct zcoll_range mapping)
{
	if (madvise(mapping.start, mapping.len, MADV_DONTFORK))
		return last_errno();
	return 0;
}

/* Reads the file, since the program may have protected parts of the mapping. */
static int copy_data(char *copy, int fd, off_t start, off_t end)
{
	off_t at = start, hole = start;

	while (at < end) {
		ssize_t got;

		if (at == hole) {
			at = lseek(fd, at, SEEK_DATA);
			if (at < 0)
				return errno == ENXIO ? 0 : last_errno();
			if (at >= end)
				break;
			hole = lseek(fd, at, SEEK_HOLE);
			if (hole < 0)
				return last_errno();
		}
		got = pread(fd, copy + (at - start), min_size(hole, end) - at,
			    at);
		if (got < 0)
			return last_errno();
		at += got;
	}
	return 0;
}

void zcoll_snapshot_take(struct zcoll_snapshot *snapshot,
			 struct zcoll_range mapping, int fd, uint64_t offset)
{
	char *copy = mmap(NULL, mapping.len, PROT_READ | PROT_WRITE, ANONYMOUS,
			  -1, 0);

	*snapshot = (struct zcoll_snapshot){ .mapping = mapping };
	if (copy == MAP_FAILED) {
		snapshot->err = last_errno();
	} else {
		/* A huge page would fill the holes round each page of data. */
		madvise(copy, mapping.len, MADV_NOHUGEPAGE);
		snapshot->err = copy_data(copy, fd, (off_t)offset,
					  (off_t)(offset + mapping.len));
		if (snapshot->err)
			munmap(copy, mapping.len);
		else
			snapshot->copy = copy;
	}
	/*
	 * Other fork handlers must not find these addresses unmapped in the
	 * child.
	 */
	madvise(mapping.start, mapping.len, MADV_DOFORK);
}

static void install(struct zcoll_snapshot *snapshot)
{
	char *start = snapshot->mapping.start;
	size_t len = snapshot->mapping.len;

	if (snapshot->copy) {
		/*
		 * Use the system call: UCX hooks mremap(), and drops its last
		 * argument.
		 */
		if (syscall(SYS_mremap, snapshot->copy, len, len,
			    MREMAP_MAYMOVE | MREMAP_FIXED, start) != -1)
			return;
		snapshot->err = last_errno();
		munmap(snapshot->copy, len);
	}
	zcoll_print(
		"fork: cannot copy %zu bytes at %p for the child, which will fault if it touches them: %s",
		len, start, strerror(-snapshot->err));
	if (mmap(start, len, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) ==
	    MAP_FAILED)
		munmap(start, len);
}

void zcoll_snapshot_finish(struct zcoll_snapshot *snapshot, bool in_child)
{
	if (in_child) {
		install(snapshot);
		return;
	}
	zcoll_snapshot_guard(snapshot->mapping);
	if (snapshot->copy)
		munmap(snapshot->copy, snapshot->mapping.len);
}
