// SPDX-License-Identifier: MIT
/* Who uses the network in a call across nodes, for how many bytes, and the memory. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "../../harness/coll/trial.h"
#include "../../harness/host.h"
#include "../../harness/net/cluster.h"
#include "../../harness/selftest.h"
#include "../../harness/sum.h"

/* What a message of the agreement has before its data. */
#define HEAD 64

/* Returns what a call on @count floats has moved to this rank. */
static struct zcoll_stats measure(struct rank *r, enum op op, size_t count,
				  int root)
{
	const struct trial trial = {
		.call = { op, count, ZCOLL_F32, ZCOLL_SUM, root },
		.kind = MEM_ZCOLL,
		.paths = ACROSS_NODES | ANY_PATH,
	};
	struct path_mark mark = path_mark(r->comm);

	if (op == OP_BARRIER)
		CHECK_OK(zcoll_barrier(r->comm, NULL));
	else
		trial_run(r->comm, &trial);
	return path_delta(&mark);
}

#define RANKS_EACH 3
#define BLOCK (8 * sizeof(float))

/* Four nodes, whose leaders hear from two others each. The root is on node 1. */
static void count_small(struct rank *r)
{
	static const struct {
		enum op op;
		size_t blocks[4];
	} expected[] = {
		{ OP_BARRIER, { 0, 0, 0, 0 } },
		{ OP_ALLREDUCE, { 2, 2, 2, 2 } },
		{ OP_BROADCAST, { 1, 0, 1, 1 } },
		{ OP_REDUCE, { 0, 2, 0, 1 } },
		{ OP_ALLGATHER, { 9, 9, 9, 9 } },
		{ OP_REDUCE_SCATTER, { 9, 9, 9, 9 } },
	};
	int node = r->rank % 4;

	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		struct zcoll_stats delta = measure(r, expected[i].op, 8, 5);

		check_context("%s", op_shapes[expected[i].op].name);
		CHECK_EQ(delta.calls, 1);
		CHECK_EQ(delta.bytes[ZCOLL_PATH_TCP],
			 r->rank == node ?
				 expected[i].blocks[node] * BLOCK + 2 * HEAD :
				 0);
	}
}

TEST(leaders_exchange_only_what_is_needed)
{
	CLUSTER();
	RUN_ON("012301230123", .body = count_small);
}

#define TRAP(name)                                             \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)

/* From now on, a socket or epoll call by this thread ends the process. */
static void forbid_the_network(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		TRAP(socket),
		TRAP(connect),
		TRAP(sendto),
		TRAP(sendmsg),
		TRAP(recvfrom),
		TRAP(recvmsg),
		TRAP(epoll_ctl),
		TRAP(epoll_pwait),
#ifdef SYS_epoll_wait
		TRAP(epoll_wait),
#endif
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };

	CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

/* Node 0 has over 32 ranks, so the 2 KiB of an input are over 64 KiB in all. */
static void *call_without_network(void *arg)
{
	struct rank *r = arg;

	if (r->rank > 1)
		forbid_the_network();
	/* The others wait long enough to sleep, and to check on their peers. */
	if (!r->rank)
		sleep_ms(300);
	for (enum op op = 0; op < NR_OPS; op++)
		measure(r, op, 2, 7);
	measure(r, OP_ALLREDUCE, SMALL_BYTES / sizeof(float), 0);
	measure(r, OP_BROADCAST, 32 * KIB / sizeof(float), 3);
	return NULL;
}

static void keep_off_the_network(struct rank *r)
{
	int fds = count_entries("/proc/self/fd");
	pthread_t thread;

	CHECK_OK(pthread_create(&thread, NULL, call_without_network, r));
	CHECK_OK(pthread_join(thread, NULL));
	if (r->rank > 1)
		CHECK_LE(count_entries("/proc/self/fd"), fds);
}

TEST(only_leaders_touch_the_network)
{
	CLUSTER();
	RUN_ON("0101000000000000000000000000000000000",
	       .body = keep_off_the_network, .seconds = 60);
}

#define LARGE (6 * MIB)

/* Two nodes. Each rank takes its share from one peer, and the rest in place. */
static void count_large(struct rank *r)
{
	const size_t count = LARGE / sizeof(float), share = LARGE / RANKS_EACH;
	const bool with_root = r->rank >= RANKS_EACH;
	const struct {
		enum op op;
		size_t count, by_tcp;
	} expected[] = {
		{ OP_ALLREDUCE, count, share },
		{ OP_BROADCAST, count, with_root ? 0 : share },
		{ OP_ALLGATHER, count / r->size, share / 2 },
		{ OP_REDUCE_SCATTER, count / r->size, share / 2 },
	};
	int fds = count_entries("/proc/self/fd");

	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		enum op op = expected[i].op;
		struct zcoll_stats delta = measure(r, op, expected[i].count, 4);

		check_context("%s", op_shapes[op].name);
		CHECK_EQ(delta.bytes[ZCOLL_PATH_TCP],
			 expected[i].by_tcp +
				 (r->rank % RANKS_EACH ? 0 : HEAD));
		CHECK_EQ(delta.bytes[ZCOLL_PATH_SHM], 0);
		if (op != OP_BROADCAST || r->rank != 4)
			CHECK_GE(delta.bytes[ZCOLL_PATH_MAP], 2 * share);
	}
	/* Two ranks that call each other at once have a second socket for a moment. */
	CHECK_LE(count_entries("/proc/self/fd"), fds + 2);
}

TEST(each_rank_carries_one_share_of_a_large_call)
{
	CLUSTER();
	RUN_ON("000111", .paths = "map,tcp", .body = count_large);
}

static void describe_two_sockets(struct rank *r)
{
	CHECK_OK(setenv("HWLOC_SYNTHETIC", "package:2 core:6 pu:1", 1));
}

/* The count does not divide by the ranks of a node, and partial results are wider. */
static void count_crossings(struct rank *r)
{
	const struct trial trial = {
		.call = { OP_ALLREDUCE, MIB + 1, ZCOLL_BF16, ZCOLL_AVG, 0 },
		.paths = ACROSS_NODES | ANY_PATH,
	};
	struct path_mark mark = path_mark(r->comm);
	uint64_t *crossed = r->shared;

	trial_run(r->comm, &trial);
	if (r->rank < 12)
		__atomic_add_fetch(crossed, path_delta(&mark).remote,
				   __ATOMIC_RELAXED);
	job_barrier(r);
	/* Rank by rank it would cross 12 times. */
	CHECK_GE(*crossed, 2 * MIB);
	CHECK_LE(*crossed, 7 * 2 * MIB);
}

TEST(local_phases_go_by_sockets)
{
	CLUSTER();
	RUN_ON("000000000000111111111111", .before_init = describe_two_sockets,
	       .body = count_crossings, .seconds = 60);
}

static void use_bounded_scratch(struct rank *r)
{
	int64_t before;

	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, MIB, 1);
	before = proc_bytes("/proc/self/status", "RssShmem:");
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 12 * MIB, 2);
	CHECK_LE(proc_bytes("/proc/self/status", "RssShmem:") - before,
		 2 * MIB);
}

TEST(scratch_does_not_grow_with_the_message)
{
	CLUSTER();
	RUN_ON("001", .body = use_bounded_scratch);
}

/* Rank 3 enters the barrier only when it has what rank 1 posted before it. */
static void send_behind_a_barrier(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, MIB, 0);
	struct zcoll_request *request;

	if (r->rank == 1)
		CHECK_OK(zcoll_send(r->comm, sum.in.data, sum.count, ZCOLL_F32,
				    3, 0, ZCOLL_OPTS(.request = &request)));
	if (r->rank == 3) {
		sleep_ms(100);
		CHECK_OK(zcoll_recv(r->comm, sum.out.data, sum.count, ZCOLL_F32,
				    1, 0, NULL, NULL));
		CHECK_VALUES(sum.out.data, sum.count, 1, 0);
	}
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	if (r->rank == 1) {
		CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
		CHECK_OK(zcoll_request_free(request));
	}
	sum_free(&sum);
}

TEST(messages_move_while_a_rank_waits_in_its_node)
{
	CLUSTER();
	RUN_ON("0011", .body = send_behind_a_barrier);
}

TEST_HARNESS_MAIN
