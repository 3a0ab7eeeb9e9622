// SPDX-License-Identifier: MIT
/*
 * Pairs a non-blocking allreduce with a blocking one. The caller of the first
 * sleeps until twice the second's latest time has passed, and then checks the
 * output before it calls the library again. A callback notes when the operation
 * ended, so that neither a late wake-up nor the check itself gives it more time.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "../common/harness.h"
#include "../common/timing.h"

#define COUNT ((64 << 20) / sizeof(float))
#define SLEEP_FACTOR 2

struct trials {
	struct harness *harness;
	struct zcoll_item item;
	double blocking_seconds;
	_Atomic double ended_at; /* 0 while the operation runs */
	int run;
	int complete;
};

struct side {
	struct trials *trials;
	double (*call)(struct trials *trials);
};

static double start_call(struct trials *t, const struct zcoll_opts *opts)
{
	double start;

	items_write(t->harness, &t->item, 1);
	check(zcoll_barrier(t->harness->comm, NULL));
	start = now_seconds();
	check(zcoll_allreduce(t->harness->comm, t->item.in, t->item.out, COUNT,
			      ZCOLL_F32, ZCOLL_SUM, opts));
	return start;
}

static void validate(const struct trials *t)
{
	if (!items_summed(t->harness, &t->item, 1))
		die("wrong element in the result");
}

static double call_blocking(struct trials *t)
{
	double start = start_call(t, NULL);

	t->blocking_seconds = harness_max(t->harness, now_seconds() - start);
	validate(t);
	return t->blocking_seconds;
}

static void note_end(int err, void *arg)
{
	struct trials *t = arg;

	check(err);
	t->ended_at = now_seconds();
}

static void sleep_until(double when)
{
	struct timespec until = { .tv_sec = (time_t)when };

	until.tv_nsec = (long)((when - (double)until.tv_sec) * 1e9);
	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) ==
	       EINTR)
		;
}

static double call_and_sleep(struct trials *t)
{
	struct zcoll_request *request;
	double start, deadline, ended_at;
	bool late;

	t->ended_at = 0;
	start = start_call(t, ZCOLL_OPTS(.request = &request, .done = note_end,
					 .done_arg = t));
	deadline = start + SLEEP_FACTOR * t->blocking_seconds;
	sleep_until(deadline);
	ended_at = t->ended_at;
	late = ended_at == 0 || ended_at > deadline;
	if (!late)
		validate(t);
	check(zcoll_wait(request, ZCOLL_FOREVER));
	check(zcoll_request_free(request));
	if (late)
		validate(t);
	/* A wait may return just ahead of the callback. */
	while (t->ended_at == 0)
		sleep_until(now_seconds() + 1e-4);

	t->run++;
	t->complete += harness_max(t->harness, late) == 0;
	return harness_max(t->harness, t->ended_at - start);
}

static double run_batch(void *arg, long calls)
{
	const struct side *side = arg;
	double seconds = 0;

	for (long i = 0; i < calls; i++)
		seconds += side->call(side->trials);
	return seconds / (double)calls;
}

static void compare(struct harness *harness, enum memory memory)
{
	struct trials t = { .harness = harness,
			    .item = item_alloc(memory, COUNT) };
	struct side blocking = { &t, call_blocking };
	struct side sleeping = { &t, call_and_sleep };
	struct pairing p;

	/* The first call maps and pins, so its time would make the first sleep too long. */
	call_blocking(&t);
	p = pair_sides(run_batch, &blocking, &sleeping, harness->seconds);
	if (!harness->rank)
		printf("%11s%10.1f%14.1f%7.2fx%5d of %-3d (%3d%%)  target all: %s\n",
		       memory_names[memory], p.seconds[0] * 1e3,
		       p.seconds[1] * 1e3, p.ratio, t.complete, t.run,
		       100 * t.complete / t.run,
		       t.complete == t.run ? "met" : "NOT MET");
	item_free(memory, &t.item);
}

int main(int argc, char **argv)
{
	struct harness harness = harness_start(argc, argv);

	if (!harness.rank)
		printf("\nnon-blocking fp32 allreduce of 64 MiB, %d ranks, validated; median milliseconds\n"
		       "     memory  blocking  non-blocking   ratio   complete after sleeping %dx\n",
		       harness.ranks, SLEEP_FACTOR);
	for (int memory = 0; memory < NR_MEMORIES; memory++)
		compare(&harness, memory);
	check(zcoll_destroy(harness.comm));
	return 0;
}
