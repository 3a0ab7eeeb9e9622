// SPDX-License-Identifier: MIT
/* Transfers by engine and by queue pair, while all that they rest on is pulled away. */
#include <kselftest_harness.h>
#include <pthread.h>
#include <sys/stat.h>

#include "traffic.h"

#define CGROUP "/sys/fs/cgroup/races"
#define ROUNDS amount("TEST_RACES", 3)

static struct traffic traffic;
static long long pins;
static unsigned long transfers;
static bool stop;

/* clang-format off */
FIXTURE(race) {
};
/* clang-format on */

FIXTURE_SETUP(race)
{
	dice_start();
	pins = kernel_pins();
}

FIXTURE_TEARDOWN(race)
{
	EXPECT_TRUE(rdma_idle());
	EXPECT_EQ(pins, kernel_pins());
	EXPECT_TRUE(nobody_stuck());
}

static void *transfer(void *unused)
{
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
		must(!traffic_round(&traffic));
		__atomic_add_fetch(&transfers, 1, __ATOMIC_RELAXED);
	}
	return unused;
}

static pthread_t start_transfers(void)
{
	pthread_t thread;

	traffic = traffic_open();
	must(!traffic_connect(&traffic));
	must(!pthread_create(&thread, NULL, transfer, NULL));
	return thread;
}

/* Disturbs until so many rounds of transfers have given the right data. */
static void race_with(void (*disturb)(void))
{
	pthread_t thread = start_transfers();

	do
		disturb();
	while ((long)__atomic_load_n(&transfers, __ATOMIC_RELAXED) <
	       4 * ROUNDS);
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	must(!pthread_join(thread, NULL));
	traffic_close(&traffic);
}

static void change_mapping(void)
{
	const struct end *end = one_in(2) ? &traffic.giver : &traffic.taker;
	char *part = end->buf + below(4) * TRAFFIC_PART, *away;

	switch (below(4)) {
	case 0:
		away = pages_alloc(TRAFFIC_PART);
		must(mremap(part, TRAFFIC_PART, TRAFFIC_PART,
			    MREMAP_MAYMOVE | MREMAP_FIXED, away) == away);
		must(!munmap(away - PAGE, TRAFFIC_PART + 2 * PAGE));
		break;
	case 1:
		must(!munmap(part, TRAFFIC_PART));
		break;
	case 2:
		must(!madvise(part, TRAFFIC_PART, MADV_DONTNEED));
		break;
	default:
		must(!mprotect(part, TRAFFIC_PART, PROT_NONE));
	}
	region_check(end->rank.fd, end->place);
	must(mmap(part, TRAFFIC_PART, PROT_RW,
		  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == part);
	memset(part, 0xee, TRAFFIC_PART);
}

TEST_F(race, munmap_and_mremap)
{
	race_with(change_mapping);
}

/* The child writes its own copy, which must not reach the pinned pages. */
static void fork_and_write(void)
{
	pid_t pid = spawn();

	if (!pid) {
		memset(traffic.giver.buf, 0xee, TRAFFIC_BYTES);
		memset(traffic.taker.buf, 0xee, TRAFFIC_BYTES);
		_exit(0);
	}
	must(!reap(pid));
}

TEST_F(race, fork)
{
	race_with(fork_and_write);
}

/* Page cache and huge pages come and go in a cgroup that is too small for them. */
static void squeeze(void)
{
	pid_t pid = spawn();

	if (!pid) {
		must(!file_write(CGROUP "/cgroup.procs", "0"));
		traffic = traffic_open();
		must(!traffic_connect(&traffic));
		must(!pthread_create(&(pthread_t){ 0 }, NULL, transfer, NULL));
		for (;;)
			memset(pages_alloc(MIB), 1, MIB);
	}
	must(!file_write("/proc/sys/vm/compact_memory", "1"));
	/* Its own transfers may be refused memory first. */
	must(reap(pid));
}

TEST_F(race, memory_pressure_and_compaction)
{
	must(!file_write("/sys/fs/cgroup/cgroup.subtree_control", "+memory"));
	must(!mkdir(CGROUP, 0755));
	must(!file_write(CGROUP "/memory.max", "6M"));
	race_with(squeeze);
	EXPECT_GT(file_value(CGROUP "/memory.events", "max"), 0);
	/* A task leaves its cgroup a moment after it is reaped. */
	for (int tries = 0; rmdir(CGROUP); tries++, usleep(10000))
		must(tries < 500);
}

static void start_and_wait(void)
{
	start_transfers();
	while (!__atomic_load_n(&transfers, __ATOMIC_RELAXED))
		usleep(1000);
	usleep(below(10000));
}

/* The descriptors stay open across it. */
TEST_F(race, exec)
{
	for (long i = 0; i < ROUNDS; i++) {
		pid_t pid = spawn();

		if (!pid) {
			dice_seed(dice_next() + i);
			start_and_wait();
			execl("/bin/true", "true", NULL);
			_exit(127);
		}
		ASSERT_EQ(0, reap(pid));
	}
}

static void *ring_until_closed(void *unused)
{
	int err;

	do
		err = queue_ring(&traffic.taker.queue);
	while (!err || err == -EBUSY);
	must(err == -EBADF);
	return unused;
}

TEST_F(race, close)
{
	for (long i = 0; i < ROUNDS; i++) {
		pthread_t thread;

		traffic = traffic_open();
		must(!traffic_connect(&traffic));
		must(!pthread_create(&thread, NULL, ring_until_closed, NULL));
		for (int n = 0; n < 8; n++) {
			queue_add(&traffic.taker.queue,
				  read_entry(&traffic.taker, TRAFFIC_PART,
					     traffic.key));
			queue_add(&traffic.taker.queue,
				  (struct zcoll_sqe){
					  .opcode = ZCOLL_SQE_COPY,
					  .length = TRAFFIC_PART,
					  .local = traffic.taker.place +
						   2 * TRAFFIC_PART,
					  .remote = traffic.giver.place });
		}
		usleep(below(2000));
		traffic_close(&traffic);
		must(!pthread_join(thread, NULL));
	}
}

/* A provider whose channels are in use must refuse to go. */
static void unload_provider(void)
{
	if (__atomic_load_n(&transfers, __ATOMIC_RELAXED))
		must(module_unload("zcoll_test_dma") == -EWOULDBLOCK);
	usleep(1000);
}

TEST_F(race, removal_of_the_dma_provider)
{
	race_with(unload_provider);
}

TEST_HARNESS_MAIN
