// SPDX-License-Identifier: MIT
/* zcoll check: parses the options, joins the supervisors, and writes the report. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "../common/util.h"
#include "base/settings.h"
#include "check.h"

#define MOST_MAX_BYTES (1024 * MIB)
#define DAY 86400
/* A supervisor may wait for another whose worker hangs, and then is slow to die. */
#define SUPERVISOR_TIMEOUTS 4
#define SUPERVISOR_SECONDS 10

static const char help[] =
	"Usage: zcoll check [OPTION]...\n"
	"Validate and time every data path that all ranks have, and print one report with\n"
	"no host names, addresses, user names or paths. Run it under any launcher, with\n"
	"two or more ranks:\n"
	"  srun -N 2 --ntasks-per-node 64 zcoll check -o report.json\n\n"
	"  -o, --output FILE      also write the report there, as JSON\n"
	"      --json             print JSON instead of text\n"
	"  -p, --paths LIST       only these, which must all pass, and shm or tcp\n"
	"  -e, --max-bytes SIZE   the largest buffer, 128K to 1G (default 4M, or what fits)\n"
	"  -t, --time-limit TIME  for the run, less the wait for paths that hang (default 60)\n"
	"      --timeout TIME     the longest wait for another rank (default 20)\n"
	"      --seconds TIME     the most that is timed for each figure (default 0.2)\n"
	"      --no-timing        only validate\n"
	"  -v, --verbose          also print messages with their names, to standard error\n"
	"  -h, --help             show this help\n\n"
	"The exit status is 1 if a path has failed, 2 for a bad option, and 3 if the time\n"
	"ran out before every path was validated.\n";

static int read_options(struct check_options *options, int argc, char **argv)
{
	const char *paths = NULL;
	const struct cli_option known[] = {
		{ "output", 'o', .text = &options->output },
		{ "json", .flag = &options->json },
		{ "paths", 'p', .text = &paths },
		{ "max-bytes", 'e', .bytes = &options->max_bytes,
		  .min = LEAST_MAX_BYTES, MOST_MAX_BYTES,
		  "--max-bytes: '%s' is not a size from 128K to 1G" },
		{ "time-limit", 't', .seconds = &options->time_limit,
		  .max = DAY,
		  "--time-limit: '%s' is not a time of up to a day" },
		{ "timeout", .seconds = &options->timeout, .min = 0.1, DAY,
		  "--timeout: '%s' is not a time from 0.1 s to a day" },
		{ "seconds", .seconds = &options->seconds, .max = 60,
		  "--seconds: '%s' is not a number from 0 to 60" },
		{ "no-timing", .flag = &options->no_timing },
		{ "verbose", 'v', .flag = &options->verbose },
		{ 0 },
	};
	int status;

	*options = (struct check_options){ .seconds = 0.2,
					   .time_limit = 60,
					   .timeout = 20 };
	status = parse_options(argc, argv, help, known, NO_OPERANDS);
	if (status < 0 && paths &&
	    zcoll_parse_paths("--paths", paths, &options->paths))
		return usage_error("%s", inner_error());
	options->max_bytes = round_down(options->max_bytes, sizeof(uint64_t));
	return status;
}

static bool join_supervisors(struct check *check)
{
	/* These would change which path runs, its bits, or what workers print. */
	static const char *const ignored[] = { "ZCOLL_PATHS", "ZCOLL_ALGORITHM",
					       "ZCOLL_REDUCE_ORDER",
					       "ZCOLL_STATS" };
	double timeout = SUPERVISOR_TIMEOUTS * check->options.timeout +
			 SUPERVISOR_SECONDS;

	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		unsetenv(ignored[i]);
	check->module_allowed = zcoll_module_is_allowed();
	if (setenv("ZCOLL_MODULE", "0", 1))
		out_of_memory();
	signal(SIGCHLD, SIG_DFL);
	if (!job_ok(check,
		    zcoll_init(&check->comm,
			       ZCOLL_INIT_OPTS(.timeout_ms = (uint64_t)(timeout *
									1000),
					       .paths = "shm,tcp",
					       .name = "supervisors"))))
		return false;
	check->started = now_seconds();
	return job_lay_out(check);
}

/* A file that cannot be written is found before the run, and not after it. */
static bool open_output(struct check *check, FILE **file)
{
	const char *path = check->options.output;
	uint64_t failed = 0;

	if (path && !zcoll_rank(check->comm) && !(*file = fopen(path, "we"))) {
		print_error("cannot write %s: %s", path, strerror(errno));
		failed = 1;
	}
	job_sum(check, &failed, 1);
	return !failed;
}

static int write_report(struct check *check, FILE *file)
{
	redact_report(check);
	if (check->options.json)
		print_json_report(stdout, check);
	else
		print_text_report(check);
	fflush(stdout);
	if (!file)
		return exit_status(check);
	print_json_report(file, check);
	if (!fflush(file) && !ferror(file))
		return exit_status(check);
	print_error("cannot write %s: %s", check->options.output,
		    strerror(errno));
	return EXIT_FAILURE;
}

/* Only rank 0 gives the verdict, so a launcher reports one failure, not thousands. */
static int supervise(struct check *check)
{
	int status = EXIT_SUCCESS;
	FILE *file = NULL;

	if (!join_supervisors(check)) {
		print_error("%s", check->error);
		return EXIT_FAILURE;
	}
	if (zcoll_size(check->comm) < 2)
		return usage_error(
			"there is only one rank; try: zcoll run -n 2 --bind -- zcoll check");
	if (!open_output(check, &file))
		return zcoll_rank(check->comm) ? EXIT_SUCCESS : EXIT_FAILURE;
	run_trials(check);
	if (!zcoll_rank(check->comm))
		status = write_report(check, file);
	if (file)
		fclose(file);
	zcoll_barrier(check->comm, NULL);
	return status;
}

int cmd_check(int argc, char **argv)
{
	struct check *check;
	int status;

	if (argc == 3 && !strcmp(argv[1], WORKER_ARGUMENT))
		return worker_main(argv[2]);
	check = zeroed(1, sizeof(*check));
	status = read_options(&check->options, argc, argv);
	if (status < 0)
		status = supervise(check);
	zcoll_destroy(check->node);
	zcoll_destroy(check->comm);
	free(check->survey.identities);
	free(check->survey.kinds);
	free(check);
	return status;
}
