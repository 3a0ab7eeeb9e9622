// SPDX-License-Identifier: MIT
/* zcoll info: reports which data paths work here, and how ranks are grouped. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "../run/run.h"
#include "topology.h"

#define TRIAL_RANKS 2
#define TRIAL_BYTES 65536
#define TRIAL_TIMEOUT_MS 5000

static const char help[] =
	"Usage: zcoll info [--json] [--ranks N [--bind] | --job]\n"
	"Show the library's version and arithmetic, the memlock limit, and for each data\n"
	"path whether it is usable here; if not, why, and how to mend it. Then show the\n"
	"machine's sockets, NUMA nodes and caches.\n\n"
	"  -n, --ranks N  show the groups of N ranks that zcoll run starts from here\n"
	"      --bind     as with zcoll run --bind\n"
	"      --job      run on all ranks of a job: show the groups on rank 0's node\n"
	"      --json     print one JSON object\n"
	"  -h, --help     show this help\n";

struct verdict {
	bool refused;
	char why[200];
};

static void cma_trial_rank(int rank, const char *root, struct verdict *verdict)
{
	static char in[TRIAL_BYTES], out[TRIAL_RANKS * TRIAL_BYTES];
	struct zcoll_stats stats = { .size = sizeof(stats) };
	struct zcoll_comm *comm = NULL;
	int err;

	/* Test the system, not the user's settings. */
	if (clearenv() || setenv("ZCOLL_TUNING", "none", 1) ||
	    set_identity(rank, TRIAL_RANKS, root))
		return;
	err = zcoll_init(&comm, ZCOLL_INIT_OPTS(.timeout_ms = TRIAL_TIMEOUT_MS,
						.paths = "cma"));
	if (!err)
		err = zcoll_allgather(comm, in, out, TRIAL_BYTES, ZCOLL_U8,
				      NULL);
	if (!err)
		err = zcoll_get_stats(comm, &stats);

	/* Any other error says nothing about this path. */
	verdict->refused = err ? err == -EOPNOTSUPP :
				 !stats.bytes[ZCOLL_PATH_CMA];
	snprintf(verdict->why, sizeof(verdict->why), "%s",
		 err ? zcoll_last_error() : "the data went another way");
	zcoll_destroy(comm);
}

/*
 * A process may always read its own memory. Ranks are siblings, which a
 * security module can keep apart, so only a real job of two ranks tests CMA.
 */
static void try_cma_between_siblings(struct zcoll_path_info *info)
{
	const size_t bytes = TRIAL_RANKS * sizeof(struct verdict);
	char root[ROOT_NAME_SIZE];
	struct verdict *verdicts;
	pid_t pids[TRIAL_RANKS];

	if (make_root_name(root))
		return;
	verdicts = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (verdicts == MAP_FAILED)
		return;
	for (int rank = 0; rank < TRIAL_RANKS; rank++) {
		pids[rank] = fork();
		if (!pids[rank]) {
			cma_trial_rank(rank, root, &verdicts[rank]);
			_exit(EXIT_SUCCESS);
		}
	}
	for (int rank = 0; rank < TRIAL_RANKS; rank++) {
		if (pids[rank] > 0)
			waitpid(pids[rank], NULL, 0);
		if (!verdicts[rank].refused)
			continue;
		info->usable = 0;
		snprintf(info->detail, sizeof(info->detail),
			 "refused between sibling processes: %s",
			 verdicts[rank].why);
		snprintf(
			info->remedy, sizeof(info->remedy),
			"let the ranks trace each other: set kernel.yama.ptrace_scope=0, or give them CAP_SYS_PTRACE, and allow process_vm_readv in any seccomp profile");
	}
	munmap(verdicts, bytes);
}

static void print_text(const struct zcoll_path_info *paths, int count,
		       rlim_t memlock)
{
	printf("version  %s\n", zcoll_version());
	printf("simd     %s\n", zcoll_simd_name());
	if (memlock == RLIM_INFINITY)
		printf("memlock  unlimited\n");
	else
		printf("memlock  %llu KiB (ulimit -l): the most that is pinned at once\n",
		       (unsigned long long)memlock / 1024);

	printf("\n%-7s%-8s%s\n", "path", "usable", "detail");
	for (int i = 0; i < count; i++) {
		printf("%-7s%-8s%s\n", zcoll_path_name(i),
		       paths[i].usable ? "yes" : "no", paths[i].detail);
		if (paths[i].remedy[0])
			printf("%15sto mend: %s\n", "", paths[i].remedy);
	}
}

static void print_json(const struct zcoll_path_info *paths, int count,
		       rlim_t memlock, const struct topology *topology)
{
	json_object *root = json_add_object(NULL, NULL), *list;

	json_add_text(root, "version", zcoll_version());
	json_add_text(root, "simd", zcoll_simd_name());
	if (memlock == RLIM_INFINITY)
		json_add_null(root, "memlock_bytes");
	else
		json_add_uint(root, "memlock_bytes", memlock);
	list = json_add_array(root, "paths");
	for (int i = 0; i < count; i++) {
		json_object *path = json_add_object(list, NULL);

		json_add_text(path, "name", zcoll_path_name(i));
		json_add_bool(path, "usable", paths[i].usable);
		json_add_text(path, "detail", paths[i].detail);
		json_add_text(path, "remedy", paths[i].remedy);
	}
	topology_add_json(root, topology);
	json_print(stdout, root, JSON_INDENTED);
	putchar('\n');
}

/* Returns the number of paths, or a negative errno. */
static int probe_paths(struct zcoll_path_info *paths)
{
	int count;

	for (count = 0; count < ZCOLL_MAX_PATHS && zcoll_path_name(count);
	     count++) {
		struct zcoll_path_info *info = &paths[count];
		int err;

		*info = (struct zcoll_path_info){ .size = sizeof(*info) };
		err = zcoll_probe_path(count, info);
		if (err)
			return err;
		if (count == ZCOLL_PATH_CMA && info->usable)
			try_cma_between_siblings(info);
	}
	return count;
}

static int report(const struct topology *topology, bool json)
{
	struct zcoll_path_info paths[ZCOLL_MAX_PATHS];
	struct rlimit memlock;
	int count;

	if (getrlimit(RLIMIT_MEMLOCK, &memlock)) {
		print_error("cannot read the memlock limit: %s",
			    strerror(errno));
		return EXIT_FAILURE;
	}
	count = probe_paths(paths);
	if (count < 0) {
		print_error("%s", zcoll_last_error());
		return EXIT_FAILURE;
	}
	if (json) {
		print_json(paths, count, memlock.rlim_cur, topology);
	} else {
		print_text(paths, count, memlock.rlim_cur);
		topology_print(topology);
	}
	return EXIT_SUCCESS;
}

int cmd_info(int argc, char **argv)
{
	static const struct option options[] = {
		{ "ranks", required_argument, NULL, 'n' },
		{ "bind", no_argument, NULL, 'b' },
		{ "job", no_argument, NULL, 'J' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct rank_choice choice = { 0 };
	struct topology *topology;
	bool json = false;
	uint64_t count;
	int opt, status;

	while ((opt = getopt_long(argc, argv, ":hn:", options, NULL)) != -1) {
		switch (opt) {
		case 'n':
			if (!parse_number(optarg, 1, MAX_RANKS, &count))
				return usage_error(
					"--ranks '%s': expected a number from 1 to %d",
					optarg, MAX_RANKS);
			choice.count = (int)count;
			break;
		case 'b':
			choice.bind = true;
			break;
		case 'J':
			choice.job = true;
			break;
		case 'j':
			json = true;
			break;
		default:
			return help_or_error(opt, argv, help);
		}
	}
	if (optind < argc)
		return usage_error("unexpected argument '%s'", argv[optind]);
	if (choice.bind && !choice.count)
		return usage_error("--bind needs --ranks");
	if (choice.job && choice.count)
		return usage_error("give either --ranks or --job");

	if (topology_find(&choice, &topology))
		return EXIT_FAILURE;
	status = topology ? report(topology, json) : EXIT_SUCCESS;
	free(topology);
	return status;
}
