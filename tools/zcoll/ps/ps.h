/* SPDX-License-Identifier: MIT */
/* What zcoll ps and zcoll top share. */
#ifndef ZCOLL_TOOL_PS_H
#define ZCOLL_TOOL_PS_H

#include <inttypes.h>
#include <stdio.h>

#include "../common/cli.h"
#include "../common/snapshot.h"
#include "module.h"

#define PRI_ID "016" PRIx64
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
/* Seconds over which the first rates are measured. */
#define GLANCE 0.1

#define for_each_record(item, records)                    \
	for (const struct record *(item) = (records)->at; \
	     (item) && (item) != (records)->at + (records)->nr; (item)++)

/**
 * struct row - a process, by what its board and the module say
 * @pid: 0 if it has none in our namespace
 * @uid: its user
 * @board: NULL if only the module knows of it
 * @comm: what names its job and rank; or NULL
 * @context: the first of its contexts; or NULL
 * @held: their sums
 * @timed: an earlier sample had its board too, so the rates are set
 * @call_rate: a second
 * @byte_rate: likewise, by path
 */
struct row {
	pid_t pid;
	uid_t uid;
	const struct board_process *board;
	const struct board_comm *comm;
	const struct record *context;
	struct record held;
	bool timed;
	double call_rate;
	double byte_rate[ZCOLL_MAX_PATHS];
};

/* @rows are by job, then rank. All zeros is an empty sample. */
struct sample {
	struct board_snapshot boards;
	struct module_view module;
	struct row *rows;
	size_t nr_rows;
	double seconds;
};

/* About @comm, or the context or connection in @record. Any may be NULL or 0. */
struct event {
	const char *name;
	pid_t pid;
	const struct board_comm *comm;
	const struct record *record;
	const char *peer;
	const char *error;
};

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_PROMETHEUS
};

/* @count is 0 for no end, and @interval for the command's default. */
struct ps_options {
	enum format format;
	bool details;
	bool follow;
	double interval;
	uint64_t count;
};

/* ps.c */

/* False if the command is to end now, with *@status. */
bool ps_parse(int argc, char **argv, const char *help,
	      struct ps_options *options, int *status);
/* Samples and prints, with no regard to terminals. Returns the exit status. */
int ps_repeat(const struct ps_options *options, double first_interval);

/* sample.c */

/* Rates are since @before, unless it is empty. Returns 0 or a negative errno. */
int sample_take(struct sample *sample, const struct sample *before);
/* Replaces @sample by a later one. */
int sample_renew(struct sample *sample);
void sample_free(struct sample *sample);
/* Says on stderr what failed, or once what is missing. False if @err. */
bool sample_check(const struct sample *sample, int err);
const struct record *sample_context(const struct sample *sample, uint64_t id);
const struct board_process *sample_board(const struct sample *sample,
					 ino_t inode);
bool row_owns(const struct row *row, const struct record *context);
const char *row_state(const struct row *row);
/* What it is in the middle of, or NULL. */
const struct board_operation *current_operation(const struct board_comm *comm);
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
