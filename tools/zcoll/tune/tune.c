// SPDX-License-Identifier: MIT
/* zcoll tune: parses the options, and starts the job that measures. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../run/run.h"
#include "topo/cpus.h"
#include "tune.h"

#define LEAST_MAX_BYTES (64 * KIB)
#define MOST_MAX_BYTES (1024 * MIB)
#define BUFFERS_A_RANK 4

static const char help[] =
	"Usage: zcoll tune [OPTION]...\n"
	"Measure the sizes at which one data path should give way to another, and write\n"
	"a tuning file that the library loads. It starts its own ranks, and needs a quiet\n"
	"node.\n\n"
	"  -o, --output FILE     where to write, or - (default ~/.config/zcoll/tuning;\n"
	"                        /etc/zcoll/tuning serves all users)\n"
	"      --module          write nothing: time the module against no module\n"
	"      --show            measure nothing: print the thresholds that apply now\n"
	"  -n, --ranks N         2 to 1024 (default: one for each CPU)\n"
	"  -e, --max-bytes SIZE  the largest buffer, 64K to 1G (default 64M, or what fits)\n"
	"      --seconds TIME    timed in each comparison (default 0.2)\n"
	"  -h, --help            show this help\n";

struct options {
	const char *output;
	bool module;
	bool show;
	struct tuner tuner;
};

static int count_cpus(void)
{
	cpu_set_t cpus;

	zcoll_cpus_allowed(&cpus);
	return (int)min_size(CPU_COUNT(&cpus), zcoll_cpus_quota());
}

/* The buffers take at most a quarter of the node's memory. */
static size_t fitting_bytes(int ranks)
{
	size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	size_t bytes = 64 * MIB;

	while (bytes > LEAST_MAX_BYTES &&
	       bytes * BUFFERS_A_RANK * ranks > memory / 4)
		bytes /= 2;
	return bytes;
}

static _Noreturn void run_rank(struct options *options, const char *root,
			       int cpu)
{
	struct tuner *tuner = &options->tuner;
	int err = bind_to_cpu(cpu) ?:
			  set_identity(tuner->rank, tuner->ranks, root);

	if (err) {
		print_error("cannot start rank %d: %s", tuner->rank,
			    strerror(-err));
		_exit(EXIT_FAILURE);
	}
	/* These would override the thresholds. */
	unsetenv("ZCOLL_PATHS");
	unsetenv("ZCOLL_ALGORITHM");
	if (options->module)
		compare_module(tuner);
	else
		search_thresholds(tuner);
	if (!tuner->rank && !options->module &&
	    !save_tuning(options->output, tuner))
		_exit(EXIT_FAILURE);
	_exit(ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* If this returns early, PR_SET_PDEATHSIG kills the ranks when the tool exits. */
static int run_job(struct options *options)
{
	int ranks = options->tuner.ranks, cpus[MAX_RANKS], status;
	char root[ROOT_NAME_SIZE];
	pid_t parent = getpid();
	int err = make_root_name(root) ?: choose_cpus(cpus, ranks);

	signal(SIGCHLD, SIG_DFL);
	for (int rank = 0; !err && rank < ranks; rank++) {
		pid_t pid = fork();

		err = pid < 0 ? -errno : 0;
		if (pid)
			continue;
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
			_exit(EXIT_FAILURE);
		options->tuner.rank = rank;
		run_rank(options, root, cpus[rank]);
	}
	if (err) {
		print_error("cannot start the ranks: %s", strerror(-err));
		return EXIT_FAILURE;
	}
	while (wait(&status) > 0) {
		if (WIFSIGNALED(status))
			print_error("a rank was killed: %s",
				    strsignal(WTERMSIG(status)));
		if (status)
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static bool load_present(struct zcoll_tuning_source *source,
			 struct zcoll_tuning *tuning)
{
	if (zcoll_tuning_find(source)) {
		print_error("%s", inner_error());
		return false;
	}
	zcoll_tuning_apply(&source->file, tuning);
	return true;
}

static int show(struct tuner *tuner)
{
	struct zcoll_tuning_source source;

	if (!load_present(&source, &tuner->tuning))
		return EXIT_FAILURE;
	printf("%s %d\n# For %d ranks, from this CPU's caches%s%s.\n",
	       ZCOLL_TUNING_FORMAT, ZCOLL_TUNING_VERSION, tuner->ranks,
	       *source.path ? " and " : "", source.path);
	fflush(stdout);
	return !print_thresholds(STDOUT_FILENO, &tuner->tuning);
}

static bool prepare_comparison(struct tuner *tuner)
{
	struct zcoll_path_info info = { .size = sizeof(info) };
	struct zcoll_tuning_source source;

	if (!zcoll_probe_path(ZCOLL_PATH_PIN, &info) && info.usable)
		return load_present(&source, &tuner->tuning);
	print_error("the module is not usable: %s\nto mend: %s", info.detail,
		    info.remedy);
	return false;
}

static bool prepare_output(struct options *options)
{
	static char usual[PATH_MAX];

	if (options->output)
		return check_destination(options->output,
					 !strcmp(options->output,
						 ZCOLL_SYSTEM_TUNING));
	if (!zcoll_tuning_user_path(usual)) {
		print_error("HOME is not set: give --output");
		return false;
	}
	options->output = usual;
	return check_destination(usual, true);
}

static int start(struct options *options)
{
	struct tuner *tuner = &options->tuner;
	int cpus = count_cpus();

	tuner->ranks = tuner->ranks ?: (int)max_size(cpus, 2);
	tuner->max_bytes = tuner->max_bytes ?: fitting_bytes(tuner->ranks);
	tuner->tuning = default_tuning(tuner->ranks);
	if (options->show)
		return show(tuner);
	if (!(options->module ? prepare_comparison(tuner) :
				prepare_output(options)))
		return EXIT_FAILURE;
	if (tuner->ranks > cpus)
		print_error(
			"%d ranks on %d CPUs: the result suits only jobs as crowded",
			tuner->ranks, cpus);
	return run_job(options);
}

int cmd_tune(int argc, char **argv)
{
	struct options options = { .tuner.seconds = 0.2 };
	uint64_t ranks = 0, max_bytes = 0;
	const struct cli_option known[] = {
		{ "output", 'o', .text = &options.output },
		{ "module", .flag = &options.module },
		{ "show", .flag = &options.show },
		{ "ranks", 'n', .number = &ranks, .min = 2, MAX_RANKS,
		  "--ranks: '%s' is not a number from 2 to 1024" },
		{ "max-bytes", 'e', .bytes = &max_bytes, .min = LEAST_MAX_BYTES,
		  MOST_MAX_BYTES,
		  "--max-bytes: '%s' is not a size from 64K to 1G" },
		{ "seconds", .seconds = &options.tuner.seconds, .max = 60,
		  "--seconds: '%s' is not a number from 0 to 60" },
		{ 0 },
	};
	int status = parse_options(argc, argv, help, known, NO_OPERANDS);

	if (status >= 0)
		return status;
	options.tuner.ranks = (int)ranks;
	options.tuner.max_bytes = max_bytes;
	if (!!options.output + options.module + options.show > 1)
		return usage_error(
			"give only one of --output, --module and --show");
	return start(&options);
}
