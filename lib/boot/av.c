// SPDX-License-Identifier: MIT
/* Address vectors, and the table of records that they share. */
#include <stdlib.h>
#include <sys/mman.h>

#include "boot/av.h"

/* @users counts AVs, and is atomic. */
struct zcoll_av_table {
	struct zcoll_record *records;
	int size;
	size_t users;
};

struct zcoll_record *zcoll_records_map(int fd, int size, bool writable)
{
	void *records = mmap(NULL, size * sizeof(struct zcoll_record),
			     PROT_READ | (writable ? PROT_WRITE : 0),
			     fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED,
			     fd, 0);

	return records == MAP_FAILED ? NULL : records;
}

void zcoll_records_unmap(struct zcoll_record *records, int size)
{
	if (records)
		munmap(records, size * sizeof(*records));
}

static struct zcoll_av *new_av(struct zcoll_av_table *table, int size)
{
	struct zcoll_av *av =
		calloc(1, sizeof(*av) + size * sizeof(*av->entries));

	if (!av)
		return NULL;
	av->table = table;
	av->size = size;
	__atomic_fetch_add(&table->users, 1, __ATOMIC_RELAXED);
	return av;
}

struct zcoll_av *zcoll_av_create(struct zcoll_record *records, int size)
{
	struct zcoll_av_table *table = calloc(1, sizeof(*table));
	struct zcoll_av *av = table ? new_av(table, size) : NULL;

	if (!av) {
		free(table);
		zcoll_records_unmap(records, size);
		return NULL;
	}
	table->records = records;
	table->size = size;
	for (int rank = 0; rank < size; rank++)
		av->entries[rank] =
			(struct zcoll_av_entry){ &records[rank],
						 records[rank].net_context };
	return av;
}

struct zcoll_av *zcoll_av_derive(const struct zcoll_av *old, int size)
{
	return new_av(old->table, size);
}

void zcoll_av_free(struct zcoll_av *av)
{
	if (av && !__atomic_sub_fetch(&av->table->users, 1, __ATOMIC_ACQ_REL)) {
		zcoll_records_unmap(av->table->records, av->table->size);
		free(av->table);
	}
	free(av);
}
