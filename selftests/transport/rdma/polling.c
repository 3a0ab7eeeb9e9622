// SPDX-License-Identifier: MIT
/*
 * Two nodes: a rank that waits on path rdma takes its completions itself. Each
 * interrupt queues a worker of the module, and so does each linked entry that the
 * rank does not start, so those are counted.
 */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "../../harness/guest.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

#define ROUNDS 30
#define TICK_MS 50
#define READ_BYTES (32 * KIB)
#define MAX_CPUS 8

/* A tracepoint, on all CPUs. */
struct events {
	int fds[MAX_CPUS];
	int nr_cpus;
};

static struct events events_open(const char *name, const char *filter)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr) };
	struct events events = { .nr_cpus =
					 (int)sysconf(_SC_NPROCESSORS_ONLN) };
	char text[128];
	FILE *id;

	snprintf(text, sizeof(text), "/sys/kernel/tracing/events/%s/id", name);
	id = fopen(text, "re");
	CHECK(id && fgets(text, sizeof(text), id));
	fclose(id);
	attr.config = strtoull(text, NULL, 10);
	CHECK_LE(events.nr_cpus, MAX_CPUS);
	for (int cpu = 0; cpu < events.nr_cpus; cpu++) {
		events.fds[cpu] = (int)syscall(SYS_perf_event_open, &attr, -1,
					       cpu, -1, 0);
		CHECK_OK(ioctl(events.fds[cpu], PERF_EVENT_IOC_SET_FILTER,
			       filter));
	}
	return events;
}

static uint64_t events_close(const struct events *events)
{
	uint64_t count = 0;

	for (int cpu = 0; cpu < events->nr_cpus; cpu++) {
		count += syscall_count(events->fds[cpu]);
		close(events->fds[cpu]);
	}
	return count;
}

/* Each rank receives once and sends once. If @pause_ms, its peer falls asleep. */
static void round_trip(struct rank *r, char *data, size_t bytes, int pause_ms)
{
	for (int turn = 0; turn < 2; turn++) {
		if (turn != r->rank) {
			CHECK_OK(zcoll_recv(r->comm, data, bytes, ZCOLL_U8,
					    !r->rank, 0, NULL, NULL));
			continue;
		}
		if (pause_ms)
			sleep_ms(pause_ms);
		CHECK_OK(zcoll_send(r->comm, data, bytes, ZCOLL_U8, !r->rank, 0,
				    NULL));
	}
}

/* Returns how many workers were queued. The lease's timer is no completion. */
static uint64_t run(struct rank *r, size_t bytes, int rounds, int pause_ms,
		    int64_t *nr_wakeups)
{
	char *data = map_pages(READ_BYTES);
	struct path_mark mark = path_mark(r->comm);
	struct events work, wakeups;
	uint64_t nr_work;
	int64_t start;

	round_trip(r, data, bytes, 0);
	work = events_open(
		"workqueue/workqueue_queue_work",
		"workqueue ~ \"zcoll*\" && function.function != zcoll_lease_work");
	wakeups = events_open("sched/sched_wakeup", "comm == \"zcoll-net\"");
	start = now_ms();
	for (int i = 0; i < rounds; i++)
		round_trip(r, data, bytes, pause_ms);
	nr_work = events_close(&work);
	*nr_wakeups = (int64_t)events_close(&wakeups);
	printf("# %d round trips of %zu bytes: %" PRIu64 " workers, %" PRId64
	       " wake-ups, %" PRId64 " ticks\n",
	       rounds, bytes, nr_work, *nr_wakeups,
	       (now_ms() - start) / TICK_MS);
	fflush(stdout);
	/* At each tick the thread wakes, and may wait for a few locks. */
	*nr_wakeups -= 3 * ((now_ms() - start) / TICK_MS + 1);
	CHECK_GE(path_delta(&mark).bytes[ZCOLL_PATH_RDMA], rounds * bytes);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	return nr_work;
}

/* A round trip has at least two completions. A guest off its CPU loses the lease. */
static void never_sleep(struct rank *r)
{
	static const size_t sizes[] = { 8, READ_BYTES };
	int64_t nr_wakeups;

	CHECK_OK(zcoll_init(&r->comm,
			    ZCOLL_INIT_OPTS(.flags = ZCOLL_NEVER_SLEEP)));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		uint64_t nr_work = run(r, sizes[i], ROUNDS, 0, &nr_wakeups);

		CHECK_LE(nr_work, ROUNDS - 1);
		CHECK_LE(nr_wakeups, ROUNDS / 4);
	}
}

TEST(a_waiting_rank_needs_no_interrupt_or_wake_up)
{
	RUN_SITE(.paths = { "rdma", "rdma" }, .no_init = true,
		 .body = never_sleep);
}

static void fall_asleep(struct rank *r)
{
	int64_t nr_wakeups;
	uint64_t nr_work = run(r, 8, 10, 20, &nr_wakeups);

	CHECK_GE(nr_work, 10);
}

TEST(a_sleeping_rank_gets_interrupts)
{
	RUN_SITE(.paths = { "rdma", "rdma" }, .body = fall_asleep);
}

TEST_HARNESS_MAIN
