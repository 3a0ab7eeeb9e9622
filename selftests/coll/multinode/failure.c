// SPDX-License-Identifier: MIT
/*
 * A rank that stalls or dies in any phase of a call across nodes is named by its
 * rank in the communicator, in an error that names the caller's collective.
 */
#include <signal.h>
#include <sys/mman.h>

#include "../../harness/net/cluster.h"
#include "../../harness/selftest.h"
#include "../../harness/sum.h"

#define SMALL 8
#define LARGE MIB
#define TIMEOUT_MS 400

enum event {
	FAILED
};

/* A node has two ranks, whose inputs are ones. So an operand tells the phase. */
enum phase {
	REDUCING_IN_THE_NODE = 1,
	REDUCING_AMONG_NODES = 2,
	WRITING_THE_OUTPUT,
};

/* @victim is on node 1, where its local rank is another number. */
struct mishap {
	int victim;
	size_t count;
	enum phase phase;
	int signal;
};

static struct rank *self;
static float *output;
static bool struck;

/* Acts once. Without a signal, the victim stalls until all the others have failed. */
static void strike(void)
{
	const struct mishap *mishap = self->arg;

	if (struck)
		return;
	struck = true;
	if (mishap->signal)
		raise(mishap->signal);
	CHECK(job_await(self->job, FAILED, self->size - 1));
}

static void on_fault(int number)
{
	const struct mishap *mishap = self->arg;

	strike();
	mprotect(output, mishap->count * sizeof(float), PROT_READ | PROT_WRITE);
}

static void add(void *out, const void *left, const void *right, size_t count,
		enum zcoll_type type, void *arg)
{
	const struct mishap *mishap = self->arg;
	const float *a = left, *b = right;

	if (self->rank == mishap->victim && *a == (float)mishap->phase)
		strike();
	for (size_t i = 0; i < count; i++)
		((float *)out)[i] = a[i] + b[i];
}

static void suffer(struct rank *r)
{
	const struct mishap *mishap = r->arg;
	const bool dies = mishap->signal == SIGKILL;
	const bool guarded = r->rank == mishap->victim &&
			     mishap->phase == WRITING_THE_OUTPUT;
	struct buffer in = buffer_alloc(MEM_MALLOC, mishap->count * 4, 0);
	int calls = 0, err;

	self = r;
	for (size_t i = 0; i < mishap->count; i++)
		((float *)in.data)[i] = 1;
	output = mmap(NULL, in.bytes, guarded ? 0 : PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (guarded)
		CHECK_OK(sigaction(
			SIGSEGV, &(struct sigaction){ .sa_handler = on_fault },
			NULL));
	job_barrier(r);
	/* A rank that the victim has already served fails in the next call. */
	do {
		err = zcoll_allreduce(
			r->comm, in.data, output, mishap->count, ZCOLL_F32,
			ZCOLL_USER,
			ZCOLL_OPTS(.combine = add, .label = "step",
				   .timeout_ms = dies ? 0 : TIMEOUT_MS));
		CHECK(err || output[mishap->count - 1] == (float)r->size);
	} while (++calls < 2 && !err);
	CHECK_EQ(err, dies ? -ECONNRESET : -ETIMEDOUT);
	CHECK_EQ(calls_of(r->comm), calls);
	CHECK(strstr(zcoll_last_error(), "allreduce #1 (step): ") ||
	      (mishap->count == SMALL &&
	       strstr(zcoll_last_error(), "allreduce #2 (step): ")));
	CHECK_MESSAGE("%srank %d on node1", dies ? ": " : "waiting for ",
		      mishap->victim);
	job_post(r->job, FAILED);
	CHECK(job_await(r->job, FAILED, r->size - 1));
	munmap(output, in.bytes);
	buffer_free(&in);
}

static int run(struct mishap mishap)
{
	struct job job = { .body = suffer, .arg = &mishap };

	printf("# rank %d, %zu elements, phase %d\n", mishap.victim,
	       mishap.count, mishap.phase);
	if (mishap.signal == SIGKILL)
		job.killed = RANK_BIT(mishap.victim);
	cluster_start(&job, "0011");
	if (mishap.signal == SIGSTOP && job_await(&job, FAILED, job.size - 1))
		kill(job.pids[mishap.victim], SIGCONT);
	return job_wait(&job);
}

/* In a small call only the leader, rank 2, reduces. */
static int run_phases(int signal)
{
	int err = 0;

	for (enum phase phase = 1; phase <= WRITING_THE_OUTPUT; phase++) {
		int large = 2 + (int)phase % 2;
		int small = phase == WRITING_THE_OUTPUT ? 3 : 2;

		err |= run((struct mishap){ large, LARGE, phase, signal });
		err |= run((struct mishap){ small, SMALL, phase, signal });
	}
	return err;
}

TEST(a_stalled_rank_is_named_in_each_phase)
{
	CLUSTER();
	EXPECT_EQ(0, run_phases(0));
}

TEST(a_dead_rank_is_named_in_each_phase)
{
	CLUSTER();
	EXPECT_EQ(0, run_phases(SIGKILL));
}

TEST(a_rank_that_is_stopped_on_the_network_is_named)
{
	CLUSTER();
	EXPECT_EQ(0, run((struct mishap){ 3, LARGE, REDUCING_AMONG_NODES,
					  SIGSTOP }));
}

/* Rank 2 waits within its node for rank 3, which comes only when all have failed. */
static void abort_elsewhere(struct rank *r)
{
	int64_t start;

	job_barrier(r);
	start = now_ms();
	if (r->rank == 3)
		CHECK(job_await(r->job, FAILED, r->size - 1));
	if (r->rank == 0) {
		sleep_ms(100);
		CHECK_OK(zcoll_abort(r->comm));
	}
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECANCELED);
	CHECK_MESSAGE("rank 0 aborted");
	CHECK_WITHIN(start, 1500);
	job_post(r->job, FAILED);
	job_barrier(r);
}

TEST(a_failure_on_another_node_ends_a_local_wait)
{
	CLUSTER();
	RUN_ON("00111", .body = abort_elsewhere);
}

/* The odd rank's call is small where the others' are large, or the reverse. */
static void disagree(struct rank *r)
{
	const int *odd = r->arg;
	size_t counts[] = { odd[1] ? SUM_COUNT : 1, odd[1] ? 1 : SUM_COUNT };
	struct sum sum = sum_make(r, r->comm, counts[r->rank == *odd], 0);

	CHECK_EQ(sum_call(&sum, NULL), -EPROTO);
	CHECK_MESSAGE(
		"allreduce #1: ranks disagree on count: rank 0 on node0 (10.77.0.1) has %zu, rank %d on node%d (10.77.0.%d) has %zu",
		counts[0], *odd, *odd % 3, *odd % 3 + 1, counts[1]);
	CHECK(buffer_untouched(&sum.out));
	sum_free(&sum);
}

TEST(a_mismatch_anywhere_names_both_ranks)
{
	CLUSTER();
	for (int rank = 1; rank < 7; rank++) {
		const int odd[] = { rank, rank % 2 };

		RUN_ON("0120120", .body = disagree, .arg = odd);
	}
}

TEST_HARNESS_MAIN
