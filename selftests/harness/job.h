/* SPDX-License-Identifier: MIT */
/*
 * Runs a function in each of several forked ranks:
 *
 *	static void sums(struct rank *r)
 *	{
 *		CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 1 << 20, 0);
 *	}
 *
 *	TEST(sums)
 *	{
 *		struct job job = { .size = 4, .paths = "cma", .body = sums };
 *
 *		ASSERT_EQ(0, job_run(&job));
 *	}
 */
#ifndef SELFTESTS_HARNESS_JOB_H
#define SELFTESTS_HARNESS_JOB_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "check.h"

/* A job can have JOB_CAPACITY ranks, but most checks hold only JOB_MAX_RANKS. */
#define JOB_CAPACITY 2048
#define JOB_MAX_RANKS 80
#define JOB_EVENTS 16
#define JOB_SHARED_BYTES (64 * KIB)

#define RANK_BIT(rank) (UINT64_C(1) << (rank))
#define ALL_RANKS UINT64_MAX

struct job;
struct job_sync;

/* A rank's view. A body that destroys @comm itself sets it to NULL. */
struct rank {
	int rank;
	int size;
	struct zcoll_comm *comm;
	struct job *job;
	const void *arg;
	void *shared;
};

/**
 * struct job - the caller fills in the fields down to @seconds
 * @size: number of ranks
 * @paths: ZCOLL_PATHS, or NULL; no other setting is inherited either
 * @timeout: ZCOLL_TIMEOUT, or NULL
 * @before_init: runs in each rank once its environment is set, or NULL
 * @body: runs in each rank, between zcoll_init() and zcoll_destroy()
 * @arg: for the two above, as rank->arg
 * @no_init: leave zcoll_init() to @body
 * @killed: RANK_BIT()s of the ranks that must end by SIGKILL
 * @seconds: the watchdog, before test_slowdown(); 0 means 20
 * @root: ZCOLL_ROOT; a unique "@name" unless the caller wrote one
 * @pids: the ranks, from job_start() until they have been waited for
 * @shared: JOB_SHARED_BYTES of zeros that the test and its ranks share
 *
 * @shared and the ranks' stderr stay until job_release() or the next start.
 */
struct job {
	int size;
	const char *paths;
	const char *timeout;
	void (*before_init)(struct rank *r);
	void (*body)(struct rank *r);
	const void *arg;
	bool no_init;
	uint64_t killed;
	unsigned int seconds;

	char root[108];
	pid_t pids[JOB_CAPACITY];
	void *shared;

	/* private: */
	struct job_sync *sync;
	int64_t deadline;
	int logs[JOB_CAPACITY];
	char *texts[JOB_CAPACITY];
};

void job_start(struct job *job);

/*
 * 0 if every rank ended as it should, in time. Otherwise kills the rest, prints
 * why with each rank's stderr, and returns -1.
 */
int job_wait(struct job *job);

/* job_start(), then job_wait(). */
int job_run(struct job *job);
void job_release(struct job *job);

/* What @rank has written to stderr; valid until the next call for that rank. */
const char *job_stderr(struct job *job, int rank);

/* Lines of @rank's stderr that start with "zcoll: "; all ranks' for -1. */
int job_notices(struct job *job, int rank);

/* Ends this rank by SIGKILL, which is then as it should be. */
void job_die(struct rank *r) __attribute__((noreturn));

/* Waits for all ranks, without the library. */
void job_barrier(struct rank *r);

/*
 * Events are counters, numbered below JOB_EVENTS, for the ranks and the test.
 * job_await() sleeps until @event has been posted @count times in all, and is
 * false if the watchdog's time came first.
 */
void job_post(struct job *job, int event);
bool job_await(struct job *job, int event, unsigned int count);

/* TEST_SLOWDOWN, or 1: how many times longer things may take here. */
unsigned int test_slowdown(void);

/* CLOCK_MONOTONIC, so comparable between ranks. */
int64_t now_ms(void);
void sleep_ms(unsigned int ms);

/* At most @ms, times test_slowdown(), have passed since now_ms() was @start. */
#define CHECK_WITHIN(start, ms) \
	CHECK_LE(now_ms() - (start), (int64_t)(ms)*test_slowdown())

#endif /* SELFTESTS_HARNESS_JOB_H */
