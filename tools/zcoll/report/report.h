/* SPDX-License-Identifier: MIT */
/*
 * The profile that zcoll report builds. It reads a trace once, and keeps
 * nothing that grows with the number of events. Times are in microseconds.
 */
#ifndef ZCOLL_TOOL_REPORT_H
#define ZCOLL_TOOL_REPORT_H

#include "../common/trace_version.h"
#include "../common/util.h"

#define MAX_NAMES 4096
#define MAX_ROWS 8192
#define MAX_TRACE_RANKS 65536
#define MAX_UNFINISHED 32
#define MAX_SLICES 50000
#define NR_PENDING 65536

enum event_text {
	TEXT_PHASE,
	TEXT_CATEGORY,
	TEXT_NAME,
	TEXT_COMM,
	TEXT_COMM_NAME,
	TEXT_LABEL,
	TEXT_PATH,
	TEXT_HOST,
	TEXT_CLOCK,
	NR_TEXTS
};

/*
 * One event of a trace. A field that is absent, null or of the wrong type is 0
 * or empty, except that @ts, @dur, @bytes, @wait and @duration are then NAN.
 * All other numbers are below 2^63.
 */
struct event {
	double pid, tid, ts, dur;
	double major, minor, duration, unreadable;
	double rank, size, os_pid, dropped, damaged, clock_error;
	double bytes, seq, wait, error, unfinished;
	char text[NR_TEXTS][4 * 4096 + 8];
};

enum reading {
	READ_ALL,
	READ_CUT_SHORT,
	READ_DAMAGED
};

/* open.c */

/* Unpacks a gzipped file. Returns NULL with *@why if there is nothing to read. */
FILE *open_trace(const char *path, const char **why);

/* read.c */

/* Calls @take for each event, until it returns false. */
enum reading read_events(FILE *from, bool (*take)(void *, const struct event *),
			 void *arg);

enum table {
	BY_OPERATION,
	BY_PATH,
	BY_SIZE, /* also keyed by operation and path */
	BY_COMM,
	BY_LABEL, /* also keyed by the communicator's name */
	NR_TABLES
};

/* Each rank's call counts once. A key that its table does not use is NULL. */
struct row {
	enum table table;
	const char *operation, *path, *comm, *label;
	uint64_t comm_id; /* BY_COMM only; @comm is then its latest name */
	double comm_size,
		lowest_rank; /* BY_COMM only; the rank is in the job */
	double size; /* the power of two at or above its calls' bytes */
	double calls, time, wait, bytes;
};

/* The time spent in operations in one interval, and how much of it was waiting. */
struct bin {
	float time, wait;
};

struct rank {
	int rank, size;
	double os_pid;
	const char *host, *clock;
	double clock_error;
	double calls, time, wait, failed, unfinished, dropped;
	double first, last;
	double times_last; /* collectives that it entered last */
	double caused; /* how long the others waited for it there, on average */
	struct bin *bins;
};

/* One call, with its texts interned. */
struct slice {
	size_t rank;
	double tid, ts, dur, wait, bytes, seq, error;
	const char *operation, *path, *comm, *label;
	bool unfinished;
};

/* A collective that some ranks have yet to enter. */
struct pending_coll {
	uint64_t comm;
	double seq, arrived, sum, latest;
	size_t latest_rank;
};

struct profile {
	bool recognised;
	enum reading reading;
	double major, minor, duration;
	double unreadable, damaged, missing, dropped, failed, unfinished;
	double calls, time, wait, collectives, unmeasured;

	struct rank *ranks; /* indexed by pid - 1; an unused entry has no host */
	size_t nr_ranks;
	const struct rank *straggler;

	/* Hash tables, at most half full. profile_finish() packs and sorts the rows. */
	char *names[2 * MAX_NAMES];
	size_t nr_names;
	struct row rows[2 * MAX_ROWS + NR_TABLES];
	size_t nr_rows, nr_rows_in[NR_TABLES];
	struct pending_coll pending[NR_PENDING];

	struct slice open[MAX_UNFINISHED];
	size_t nr_open;

	/* A heap of the longest calls, for the timeline; NULL if there is no page. */
	struct slice *slices;
	size_t nr_slices;
	size_t nr_bins;
};

/* sum.c */
bool profile_take(void *profile, const struct event *event);
void profile_finish(struct profile *profile);
void profile_free(struct profile *profile);

/* text.c */
void print_profile(const struct profile *profile);
void write_verdict(FILE *to, const struct profile *profile);
void write_notes(FILE *to, const struct profile *profile);

/* json.c */
void write_profile_json(FILE *to, const struct profile *profile);
void write_profile_page(FILE *to, const struct profile *profile,
			const char *title);

#endif /* ZCOLL_TOOL_REPORT_H */
