/* SPDX-License-Identifier: MIT */
/* The entry points of the subcommands, and the helpers that all of them use. */
#ifndef ZCOLL_TOOL_CLI_H
#define ZCOLL_TOOL_CLI_H

#include "../../bench/common/timing.h"
#include "base/util.h"

/* -1, 0 or 1, for qsort() and bsearch(). */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define EXIT_USAGE 2
#define ROOT_NAME_SIZE 48

/* argv[0] is the subcommand's name. Each returns the exit status. */
int cmd_bench(int argc, char **argv);
int cmd_check(int argc, char **argv);
int cmd_info(int argc, char **argv);
int cmd_mpirun(int argc, char **argv);
int cmd_plan(int argc, char **argv);
int cmd_report(int argc, char **argv);
int cmd_ps(int argc, char **argv);
int cmd_run(int argc, char **argv);
int cmd_top(int argc, char **argv);
int cmd_trace(int argc, char **argv);
int cmd_tune(int argc, char **argv);
int cmd_why(int argc, char **argv);

/* The prefix of every message: "zcoll", or "zcoll run" and so on. */
extern char program_name[32];

PRINTF(1, 2) void print_error(const char *fmt, ...);
PRINTF(1, 2) int usage_error(const char *fmt, ...);

/* The last error of the library code that the tool links privately; see build.mk. */
const char *inner_error(void);

/*
 * An option, which may have no @letter, and the one place for its value. A value
 * that is not from @min to @max gives @complaint, with the value for its %s.
 */
struct cli_option {
	const char *name;
	char letter;
	bool *flag;
	const char **text;
	uint64_t *number;
	uint64_t *bytes;
	double *seconds;
	double min, max;
	const char *complaint;
};

enum operands {
	NO_OPERANDS,
	ANY_OPERANDS,
	COMMAND_OPERANDS /* the first one ends the options */
};

/*
 * Handles --help and @options, which end with a zeroed entry. Returns an exit
 * status, or -1 to go on with the operands at optind.
 */
int parse_options(int argc, char **argv, const char *help,
		  const struct cli_option *options, enum operands operands);

const char *option_problem(int opt, char **argv);
/* Handles -h, or a bad option, and returns the exit status. */
int help_or_error(int opt, char **argv, const char *help);

/* These accept the same syntax as the parsers of lib/base/parse.h. */
bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *val);
bool parse_real(const char *text, double min, double max, double *val);
bool parse_seconds(const char *text, double min, double max, double *val);
bool parse_bytes(const char *text, uint64_t *val);

int make_root_name(char root[ROOT_NAME_SIZE]);
int set_identity(int rank, int size, const char *root);

#endif /* ZCOLL_TOOL_CLI_H */
