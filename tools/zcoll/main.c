// SPDX-License-Identifier: MIT
/* The entry point of the zcoll command, which picks a subcommand. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <zcoll/zcoll.h>

#include "common/cli.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", cmd_run, "start the ranks of a job on this node" },
	{ "mpirun", cmd_mpirun, "run an MPI program with zcoll preloaded" },
	{ "info", cmd_info, "show which data paths work here, and why not" },
	{ "check", cmd_check, "validate and time every path on new hardware" },
	{ "ps", cmd_ps, "list the jobs on this node, or follow their events" },
	{ "top", cmd_top, "watch the jobs on this node" },
	{ "bench", cmd_bench, "time and validate the collectives" },
	{ "tune", cmd_tune, "measure thresholds, or what the module gains" },
	{ "plan", cmd_plan, "prove, print and cost the algorithms" },
	{ "trace", cmd_trace, "record a job's operations for Perfetto" },
	{ "report", cmd_report, "sum up a trace, and name the slow rank" },
	{ "why", cmd_why, "say what a stuck job is waiting for" },
};

static void print_help(FILE *to)
{
	fputs("Usage: zcoll COMMAND [OPTION]...\n"
	      "       zcoll --version\n"
	      "Zero-copy collective communication.\n\n"
	      "Commands:\n",
	      to);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(to, "  %-8s%s\n", commands[i].name,
			commands[i].summary);
	fputs("\n'zcoll COMMAND --help' lists a command's options. To start:\n"
	      "  zcoll run -n 2 -- zcoll bench\n",
	      to);
}

static int run_command(int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(argv[0], commands[i].name) != 0)
			continue;
		snprintf(program_name, sizeof(program_name), "zcoll %s",
			 commands[i].name);
		return commands[i].run(argc, argv);
	}
	return usage_error("unknown %s '%s'",
			   argv[0][0] == '-' ? "option" : "command", argv[0]);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
		printf("zcoll %s\n", zcoll_version());
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "help") && argc > 2)
		return run_command(2, (char *[]){ argv[2], "--help", NULL });
	if (!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") ||
	    !strcmp(argv[1], "-h")) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	return run_command(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (fflush(stdout) || ferror(stdout)) {
		print_error("cannot write to standard output");
		return status ? status : EXIT_FAILURE;
	}
	return status;
}
