/* SPDX-License-Identifier: MIT */
/* Samples of the jobs on this node, as zcoll ps and zcoll top show them. */
#ifndef ZCOLL_TOOL_PS_H
#define ZCOLL_TOOL_PS_H

#include <inttypes.h>
#include <stdio.h>

#include "../common/cli.h"
#include "../common/snapshot.h"
#include "module.h"

#define PRI_ID "016" PRIx64
/* Seconds over which the first rates are measured. */
#define FIRST_INTERVAL 0.1

#define for_each_record(item, records)                    \
	for (const struct record *(item) = (records)->at; \
	     (item) && (item) != (records)->at + (records)->nr; (item)++)

/**
 * struct row - one process, as its flight recorder and the module describe it
 * @pid: its pid, or 0 if it has none in the tool's namespace
 * @process: its recorder's snapshot; NULL if only the module knows of it
 * @comm: the entry that gives its job and rank, or NULL
 * @context: the first of its contexts in the module, or NULL
 * @held: the resources of all of its contexts, summed
 * @timed: the previous sample had this recorder too, so the rates are valid
 * @call_rate: calls a second
 * @byte_rate: bytes a second, by path
 */
struct row {
	pid_t pid;
	uid_t uid;
	const struct snapshot_process *process;
	const struct snapshot_comm *comm;
	const struct record *context;
	struct record held;
	bool timed;
	double call_rate;
	double byte_rate[ZCOLL_MAX_PATHS];
};

/* @rows is sorted by job, then rank. A zeroed struct is an empty sample. */
struct sample {
	struct snapshot snapshot;
	struct module_state module;
	struct row *rows;
	size_t nr_rows;
	double seconds;
};

/*
 * An event of zcoll ps --follow. It concerns @comm, or the context or
 * connection in @record. Any member but @name may be NULL or 0.
 */
struct event {
	const char *name;
	pid_t pid;
	const struct snapshot_comm *comm;
	const struct record *record;
	const char *peer;
	const char *error;
};

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_PROMETHEUS
};

/* @count is 0 for no limit, and @interval is 0 for the command's default. */
struct ps_options {
	enum format format;
	bool details;
	bool follow;
	double interval;
	uint64_t count;
};

/* ps.c */

/* Fills in @options, which start zeroed. Returns as parse_options() does. */
int ps_parse(int argc, char **argv, const char *help,
	     struct ps_options *options);
/* Prints samples without terminal control. Returns the exit status. */
int ps_repeat(const struct ps_options *options, double first_interval);

/* sample.c */

/* Rates are since @before, unless it is empty. Returns 0 or a negative errno. */
int sample_take(struct sample *sample, const struct sample *before);
/* Replaces @sample by a later one. */
int sample_renew(struct sample *sample);
void sample_free(struct sample *sample);
/* Prints @err, or once that the module cannot be queried. Returns false on @err. */
bool sample_check(const struct sample *sample, int err);
const struct record *sample_context(const struct sample *sample, uint64_t id);
const struct snapshot_process *sample_process(const struct sample *sample,
					      ino_t inode);
bool row_owns(const struct row *row, const struct record *context);
const char *row_state(const struct row *row);
/* Returns the operation that @comm has in progress, or NULL. */
const struct snapshot_op *current_operation(const struct snapshot_comm *comm);
const char *connection_state(const struct record *connection);

/* text.c, json.c, prometheus.c */
void print_tables(FILE *to, const struct sample *sample, bool details);
void print_sample_json(const struct sample *sample);
void print_event_text(const struct event *event);
void print_event_json(const struct event *event);
void print_metrics(const struct sample *sample);

/* follow.c */
int ps_follow(const struct ps_options *options);

#endif /* ZCOLL_TOOL_PS_H */
