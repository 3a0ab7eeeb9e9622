// SPDX-License-Identifier: MIT
/*
 * Kills jobs at random moments, while another process reads their maps and
 * descriptors. TEST_KILLS jobs in all.
 */
#include <dirent.h>
#include <kselftest_harness.h>
#include <signal.h>
#include <time.h>

#include <zcoll/zcoll.h>

#include "traffic.h"

#define RANKS 2
#define COUNT (16 * PAGE / sizeof(uint32_t))
#define NR_KINDS 4

/* Shared: how far each process of the job has come. */
static volatile unsigned int *progress;

static void check_result(const uint32_t *out, bool gathers, uint32_t round)
{
	for (size_t i = 0; i < COUNT; i += PAGE / sizeof(*out))
		must(gathers ? out[i] == round && out[COUNT + i] == round + 1 :
			       out[i] == 2 * round + 1);
}

/* Runs until it is killed, or until its peer has been. */
static void run_rank(int rank, const char *path)
{
	uint32_t *in = (void *)pages_alloc(3 * COUNT * sizeof(*in)),
		 *out = in + COUNT;
	struct zcoll_stats stats = { .size = sizeof(stats) };
	bool gathers = !strcmp(path, "dma");
	struct zcoll_comm *comm;
	char root[32];

	snprintf(root, sizeof(root), "@kills-%d", getppid());
	setenv("ZCOLL_ROOT", root, 1);
	setenv("ZCOLL_RANK", rank ? "1" : "0", 1);
	setenv("ZCOLL_SIZE", "2", 1);
	if (zcoll_init(&comm, ZCOLL_INIT_OPTS(.paths = path)))
		return;
	for (uint32_t round = 0;; round++) {
		for (size_t i = 0; i < COUNT; i += PAGE / sizeof(*in))
			in[i] = round + rank;
		if (gathers ? zcoll_allgather(comm, in, out, COUNT, ZCOLL_U32,
					      NULL) :
			      zcoll_allreduce(comm, in, out, COUNT, ZCOLL_U32,
					      ZCOLL_SUM, NULL))
			return;
		check_result(out, gathers, round);
		must(!zcoll_get_stats(comm, &stats));
		/* A peer that dies in a call may have us fall back. */
		must(round || !progress[RANKS] ||
		     stats.bytes[gathers ? ZCOLL_PATH_DMA : ZCOLL_PATH_PIN]);
		progress[rank]++;
	}
}

static void run_traffic(int rank)
{
	struct traffic traffic = traffic_open();

	must(!traffic_connect(&traffic));
	for (;; progress[rank]++)
		must(!traffic_round(&traffic));
}

static void pry(pid_t pid)
{
	char path[64], text[4096];
	struct dirent *entry;
	DIR *dir;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/smaps", pid);
	fd = open(path, O_RDONLY);
	while (read(fd, text, sizeof(text)) > 0)
		;
	close(fd);
	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	dir = opendir(path);
	while (dir && (entry = readdir(dir)))
		if (readlinkat(dirfd(dir), entry->d_name, text, sizeof(text)) <
		    0)
			continue;
	if (dir)
		closedir(dir);
}

static long microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/*
 * The kill comes within @start_us of the start; if that is 0, once the job is
 * under way. Returns how long that took.
 */
static long kill_job(const char *path, long start_us)
{
	long began = microseconds(), took;
	int ranks = path ? RANKS : 1, first = (int)below(ranks);
	pid_t pids[RANKS], prier;

	for (int rank = 0; rank < ranks; rank++)
		progress[rank] = 0;
	progress[RANKS] = !start_us;
	for (int rank = 0; rank < ranks; rank++) {
		pids[rank] = spawn();
		if (pids[rank])
			continue;
		if (path)
			run_rank(rank, path);
		else
			run_traffic(rank);
		pause();
	}
	prier = spawn();
	if (!prier)
		for (;; usleep(1000))
			pry(pids[first]);
	for (int rank = 0; rank < ranks && !start_us; rank++)
		for (; !progress[rank]; usleep(1000))
			must(!waitpid(pids[rank], NULL, WNOHANG));
	took = microseconds() - began;
	usleep(below(start_us ?: 5000));
	for (int i = 0; i < ranks; i++) {
		must(!kill(pids[(first + i) % ranks], SIGKILL));
		if (one_in(2))
			usleep(below(2000));
	}
	for (int rank = 0; rank < ranks; rank++)
		must(reap(pids[rank]) == -SIGKILL);
	must(!kill(prier, SIGKILL) && reap(prier) == -SIGKILL);
	return took;
}

/* Of every four jobs, three die at work, by each path, and one as it starts. */
TEST(jobs_at_random_moments)
{
	static const char *const paths[] = { "pin", "dma", NULL };
	long jobs = amount("TEST_KILLS", 12), start_us[3] = { 0 };
	long long pins = kernel_pins();

	dice_start();
	progress = mmap(NULL, PAGE, PROT_RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ASSERT_NE(MAP_FAILED, progress);
	for (long job = 0; job < jobs; job++) {
		long kind = job % NR_KINDS, early = job / NR_KINDS % 3;

		if (kind < 3)
			start_us[kind] = kill_job(paths[kind], 0);
		else
			kill_job(paths[early], start_us[early]);
	}
	TH_LOG("killed %ld jobs", jobs);
	EXPECT_TRUE(rdma_idle());
	EXPECT_EQ(pins, kernel_pins());
	EXPECT_TRUE(nobody_stuck());
}

TEST_HARNESS_MAIN
