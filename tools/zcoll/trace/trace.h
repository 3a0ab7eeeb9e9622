/* SPDX-License-Identifier: MIT */
/* Part files and their clocks. Memory grows with the number of parts, not of events. */
#ifndef ZCOLL_TOOL_TRACE_H
#define ZCOLL_TOOL_TRACE_H

#include "../common/trace_version.h"
#include "../common/util.h"
#include "trace/part.h"

#define COMM_WORDS 512

/* At time @at on a clock, adding @offset gives the time on the first rank's. */
struct clock_sample {
	int64_t at;
	int64_t offset;
};

struct clock {
	const char *method; /* NULL until it is aligned */
	int64_t error_ns; /* -1 if unknown */
	struct clock_sample *samples;
	size_t nr_samples;
};

/* One row of a rank in the viewer. Its operations never overlap. */
struct track {
	int64_t busy_until;
	size_t tid;
};

struct part {
	char *path;
	FILE *file;
	struct zcoll_part_header header;
	struct clock *clock; /* shared by the parts that read it */

	/* Set by a first pass over the file. */
	uint64_t nr_records;
	int64_t first_ns, last_ns;
	uint64_t comms[COMM_WORDS]; /* a bit for each, by comm_bit() */
	bool damaged;

	/* The record that part_next() read last. */
	uint64_t position;
	struct zcoll_part_record record;
	const char *texts[ZCOLL_PART_NR_TEXTS];
	char *buffer;
	size_t buffer_size;

	struct track *tracks;
	size_t nr_tracks;
};

/* All parts; parts_sort() orders them by rank. */
struct parts {
	struct part *part;
	size_t nr;
	size_t nr_unreadable;
	struct clock *clocks; /* one entry for each part */
};

static inline unsigned int comm_bit(uint64_t comm)
{
	return comm % (COMM_WORDS * 64);
}

static inline bool part_has_comm(const struct part *part, uint64_t comm)
{
	return part->comms[comm_bit(comm) / 64] >> comm_bit(comm) % 64 & 1;
}

/* @path is a part or a folder of parts. Returns false after printing an error. */
bool parts_add(struct parts *parts, const char *path);
void parts_sort(struct parts *parts);
void parts_free(struct parts *parts);
void part_rewind(struct part *part);
bool part_next(struct part *part);

/* clock.c */
void align_clocks(struct parts *parts);
int64_t aligned(const struct clock *clock, int64_t ns);

/* Writes the merged trace, and returns the number of operations. */
uint64_t write_trace(FILE *to, struct parts *parts);

#endif /* ZCOLL_TOOL_TRACE_H */
