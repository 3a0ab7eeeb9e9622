/* SPDX-License-Identifier: MIT */
/*
 * An address vector (AV) says how to reach each rank of a communicator. The records
 * are those of the job's bootstrap. The ranks of a node map one copy of them, and
 * every communicator that is derived from the first points into that.
 */
#ifndef ZCOLL_BOOT_AV_H
#define ZCOLL_BOOT_AV_H

#include "boot/tcp_bootstrap.h"

/* @net_context is for this communicator; that in @record, for the job's first. */
struct zcoll_av_entry {
	const struct zcoll_record *record;
	uint64_t net_context;
};

struct zcoll_av {
	struct zcoll_av_table *table;
	int size;
	struct zcoll_av_entry entries[];
};

static inline const struct zcoll_record *
zcoll_av_record(const struct zcoll_av *av, int rank)
{
	return av->entries[rank].record;
}

/* Maps @size records from @fd, or zeroed ones if it is -1. NULL on failure. */
struct zcoll_record *zcoll_records_map(int fd, int size, bool writable);
void zcoll_records_unmap(struct zcoll_record *records, int size);

/* Takes over the mapping of @records, even if it fails and returns NULL. */
struct zcoll_av *zcoll_av_create(struct zcoll_record *records, int size);

/* Returns an AV whose entries the caller fills in from those of @old, or NULL. */
struct zcoll_av *zcoll_av_derive(const struct zcoll_av *old, int size);

/* @av may be NULL. */
void zcoll_av_free(struct zcoll_av *av);

#endif /* ZCOLL_BOOT_AV_H */
