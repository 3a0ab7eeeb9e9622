// SPDX-License-Identifier: MIT
/*
 * usage: job NODES RANKS_EACH
 *
 * Runs one job on that many namespace nodes: init, each collective, derived
 * communicators, kills and shrinks. After each phase it prints a line for each
 * figure: the phase, the figure, the median, the most, and the rank with that.
 */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "../harness/net/cluster.h"
#include "calls.h"
#include "meter.h"

#define EXIT_SKIP 77
#define NR_LOSSES 3
/* For each rank that shares a CPU. */
#define SLACK_NS 4000000L

/* The ranks from @first up to @end are killed together. */
struct loss {
	const char *name;
	int first, end;
};

/* Ranks meet without the library, at the barrier for the losses so far. */
static struct {
	pthread_barrier_t barriers[NR_LOSSES + 1];
	int64_t figures[JOB_CAPACITY][NR_FIGURES];
} * shared;

static int nr_nodes, ranks_each;
static struct loss losses[NR_LOSSES];
static int nr_lost;
static char phase[64];

static bool is_alive(int rank)
{
	for (int i = 0; i < nr_lost; i++)
		if (rank >= losses[i].first && rank < losses[i].end)
			return false;
	return true;
}

static void meet(void)
{
	pthread_barrier_wait(&shared->barriers[nr_lost]);
}

static int compare(const void *a, const void *b)
{
	int64_t one = *(const int64_t *)a, other = *(const int64_t *)b;

	return (one > other) - (one < other);
}

static void print_figure(int size, enum figure figure)
{
	static int64_t values[JOB_CAPACITY];
	int nr = 0, busiest = -1;

	for (int rank = 0; rank < size; rank++) {
		if (!is_alive(rank))
			continue;
		values[nr] = shared->figures[rank][figure];
		if (!nr || values[nr] > shared->figures[busiest][figure])
			busiest = rank;
		nr++;
	}
	qsort(values, nr, sizeof(*values), compare);
	if (values[0] != NOT_COUNTED)
		printf("%s\t%s\t%" PRId64 "\t%" PRId64 "\t%d\n", phase,
		       figure_names[figure], values[nr / 2], values[nr - 1],
		       busiest);
}

/* A rank's threads also work for its peers, so a phase has one start and one end. */
static void begin(const struct zcoll_comm *comm, const char *what,
		  const char *how)
{
	snprintf(phase, sizeof(phase), "%s%s%s", what, how ? ", " : "",
		 how ?: "");
	check_context("%s", phase);
	meter_start(comm);
	meet();
}

static void end(const struct rank *r, const struct zcoll_comm *comm)
{
	meet();
	meter_read(comm, shared->figures[r->rank]);
	meet();
	if (r->rank != r->size - 1)
		return;
	for (int figure = 0; figure < NR_FIGURES; figure++)
		print_figure(r->size, figure);
	fflush(stdout);
}

/*
 * Which call is the first to need a connection or a ring depends on the size of
 * the job, so these are counted together.
 */
static void make_first_calls(struct rank *r)
{
	begin(r->comm, "first small calls", NULL);
	for (int i = 0; i < NR_COLLECTIVES; i++)
		CHECK_OK(call_and_check(r->comm, i, false));
	end(r, r->comm);
}

static void call_each(struct rank *r, bool large)
{
	for (int i = 0; i < NR_COLLECTIVES; i++) {
		begin(r->comm, collective_names[i], large ? "large" : "small");
		CHECK_OK(call_and_check(r->comm, i, large));
		end(r, r->comm);
	}
}

/* Each run of @width ranks has one of the @colors, in turn. */
static void split(struct rank *r, const char *how, int width, int colors)
{
	int color = r->rank / width % colors, rank = 0, size = 0;
	struct zcoll_comm *part;

	for (int other = 0; other < r->size; other++) {
		size += other / width % colors == color;
		rank += other / width % colors == color && other < r->rank;
	}
	begin(NULL, "split", how);
	CHECK_OK(zcoll_split(r->comm, color, 0, &part, NULL));
	CHECK_EQ(zcoll_rank(part), rank);
	CHECK_EQ(zcoll_size(part), size);
	CHECK_OK(call_and_check(part, ALLREDUCE, false));
	end(r, part);
	CHECK_OK(zcoll_destroy(part));
}

/* The survivors below @rank: its number in their communicator. */
static int place_of(int rank)
{
	int place = 0;

	for (int other = 0; other < rank; other++)
		place += is_alive(other);
	return place;
}

/* Whether the message names one of the @nr ranks from @first on. */
static bool names_one_of(int first, int nr)
{
	char text[32];

	for (int rank = first; rank < first + nr; rank++) {
		snprintf(text, sizeof(text), "rank %d", rank);
		if (mentions(zcoll_last_error(), text))
			return true;
	}
	return false;
}

static void lose(struct rank *r, const struct loss *loss)
{
	int first = place_of(loss->first);
	struct zcoll_comm *smaller;

	begin(r->comm, "kill", loss->name);
	nr_lost++;
	if (!is_alive(r->rank))
		job_die(r);
	CHECK_EQ(call_and_check(r->comm, ALLREDUCE, false), -ECONNRESET);
	CHECK(names_one_of(first, loss->end - loss->first));
	end(r, r->comm);

	begin(NULL, "shrink", loss->name);
	CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = smaller;
	CHECK_EQ(zcoll_rank(r->comm), place_of(r->rank));
	CHECK_EQ(zcoll_size(r->comm), place_of(r->size));
	end(r, r->comm);

	begin(r->comm, "allreduce after", loss->name);
	CHECK_OK(call_and_check(r->comm, ALLREDUCE, false));
	CHECK_OK(call_and_check(r->comm, ALLREDUCE, true));
	end(r, r->comm);
}

/* As torchrun does; Open MPI and Hydra give the same three numbers. */
static void act_as_launcher(struct rank *r)
{
	char text[16];

	cluster_say_spread(r);
	snprintf(text, sizeof(text), "%d", ranks_each);
	CHECK_OK(setenv("LOCAL_WORLD_SIZE", text, 1));
}

/*
 * Each of a waiting rank's two threads wakes ten times a second, which with
 * hundreds of ranks to a CPU leaves none for work. Timer slack spaces that out.
 */
static void slacken_timers(int size)
{
	DIR *threads = opendir("/proc/self/task");
	const struct dirent *entry;

	CHECK(threads);
	while ((entry = readdir(threads))) {
		char path[64];
		FILE *file;

		snprintf(path, sizeof(path), "/proc/%d/timerslack_ns",
			 atoi(entry->d_name));
		file = fopen(path, "we");
		if (!file)
			continue;
		fprintf(file, "%ld", SLACK_NS * size / get_nprocs());
		fclose(file);
	}
	closedir(threads);
}

static void run(struct rank *r)
{
	struct path_mark mark;

	calls_prepare();
	meter_open();
	begin(NULL, "init", NULL);
	CHECK_OK(zcoll_init(&r->comm, NULL));
	end(r, r->comm);
	slacken_timers(r->size);
	make_first_calls(r);
	begin(r->comm, "barrier", NULL);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	end(r, r->comm);

	/* Large calls come after these, whose memory theirs would hide. */
	call_each(r, false);
	split(r, "by node", ranks_each, nr_nodes);
	split(r, "across nodes", 1, ranks_each);
	split(r, "odd and even", 1, 2);
	mark = path_mark(r->comm);
	call_each(r, true);
	CHECK_TCP(&mark, 1);

	for (int i = 0; i < NR_LOSSES; i++)
		lose(r, &losses[i]);
	begin(NULL, "destroy", NULL);
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	end(r, r->comm);
}

/* Rank 0 is the root of the bootstrap too. The last rank lives, and prints. */
static void plan_losses(int size)
{
	pthread_barrierattr_t attr;

	losses[0] = (struct loss){ "a rank", size - 2, size - 1 };
	losses[1] = (struct loss){ "a leader", 0, 1 };
	losses[2] = (struct loss){ "a node", ranks_each, 2 * ranks_each };
	pthread_barrierattr_init(&attr);
	pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	for (nr_lost = 0; nr_lost <= NR_LOSSES; nr_lost++)
		CHECK_OK(pthread_barrier_init(&shared->barriers[nr_lost], &attr,
					      place_of(size)));
	nr_lost = 0;
}

static int number(const char *text)
{
	char *rest;
	long value = strtol(text, &rest, 10);

	return *rest || value < 3 || value > JOB_CAPACITY ? 0 : (int)value;
}

int main(int argc, char **argv)
{
	static struct job job = { .before_init = act_as_launcher,
				  .body = run,
				  .no_init = true,
				  .seconds = 3600 };
	static char layout[JOB_CAPACITY + 1];
	struct rlimit files;
	int size;

	nr_nodes = argc == 3 ? number(argv[1]) : 0;
	ranks_each = argc == 3 ? number(argv[2]) : 0;
	size = nr_nodes * ranks_each;
	if (!size || size > JOB_CAPACITY || nr_nodes > CLUSTER_MAX_NODES) {
		fprintf(stderr,
			"a job has 3 to %d nodes of 3 or more ranks each, and up to %d ranks\n",
			CLUSTER_MAX_NODES, JOB_CAPACITY);
		return 2;
	}
	CHECK_OK(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	CHECK_OK(setrlimit(RLIMIT_NOFILE, &files));
	if (!cluster_create_of(nr_nodes)) {
		fprintf(stderr, "network namespaces are not allowed\n");
		return EXIT_SKIP;
	}
	cluster_fix_neighbors();
	meter_prepare();

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(shared != MAP_FAILED);
	plan_losses(size);
	for (int rank = 0; rank < size; rank++)
		layout[rank] = (char)('0' + rank / ranks_each);
	return cluster_run(&job, layout) ? 1 : 0;
}
