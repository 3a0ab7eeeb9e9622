// SPDX-License-Identifier: MIT
/* A signal handler may fork or exit, whatever the library was doing. */
#include <malloc.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "../../harness/sum.h"
#include "../../harness/selftest.h"
#include "../../harness/net/cluster.h"

enum event {
	NOTICED
};

/* A child abandons what it has inherited, and so does an exit from a handler. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __lsan_is_turned_off(void)
{
	return 1;
}

static __thread bool signal_in_send, watch_allocations;
static struct rank *self;
static int *copied;
static volatile int forks;

/* The library calls this with the locks of a communicator and of the network. */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	if (signal_in_send) {
		signal_in_send = false;
		raise(SIGUSR1);
	}
	return syscall(SYS_sendmsg, fd, message, flags);
}

static void barrier_with_signal(struct rank *r, void (*handler)(int number))
{
	self = r;
	signal(SIGUSR1, handler);
	signal_in_send = !r->rank;
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

static void fork_and_wait(int number)
{
	pid_t child = fork();
	int status = -1;

	if (!child)
		exit((*copied)++ != 7);
	waitpid(child, &status, 0);
	forks += !status;
}

static void fork_in_a_send(struct rank *r)
{
	CHECK_OK(zcoll_alloc_flags((void **)&copied, sizeof(*copied),
				   ZCOLL_ALLOC_COPY_ON_FORK));
	*copied = 7;
	barrier_with_signal(r, fork_and_wait);
	CHECK_EQ(forks, !r->rank);
	CHECK_EQ(*copied, 7);
	CHECK_OK(zcoll_free(copied));
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 1);
}

TEST(a_handler_forks_under_the_locks)
{
	CLUSTER();
	RUN_ON("01", .body = fork_in_a_send);
}

static void fork_and_die(int number)
{
	if (!fork())
		_exit(!job_await(self->job, NOTICED, 1));
	raise(SIGKILL);
}

static void die_in_a_send(struct rank *r)
{
	if (!r->rank)
		barrier_with_signal(r, fork_and_die);
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECONNRESET);
	job_post(r->job, NOTICED);
}

TEST(such_a_child_does_not_hide_a_death)
{
	CLUSTER();
	RUN_ON("01", .body = die_in_a_send, .killed = RANK_BIT(0));
}

static void leave(int number)
{
	exit(0);
}

static void want_stats(struct rank *r)
{
	setenv("ZCOLL_STATS", "1", 1);
}

static void exit_in_a_send(struct rank *r)
{
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 1);
	if (!r->rank)
		barrier_with_signal(r, leave);
	CHECK(r->rank);
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECONNRESET);
}

TEST(a_handler_exits_under_the_locks_with_statistics)
{
	struct job job = { .before_init = want_stats, .body = exit_in_a_send };

	CLUSTER();
	ASSERT_EQ(0, cluster_run(&job, "01"));
	EXPECT_NE(NULL, strstr(job_stderr(&job, 0), "rank 0: calls=2"));
	EXPECT_NE(NULL, strstr(job_stderr(&job, 0), " tcp="));
}

/* A sanitizer has an allocator of its own, which the library leaves as it is. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *ptr);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int allocations, interruptible;

static void note_allocation(void)
{
	sigset_t blocked;

	if (!watch_allocations)
		return;
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	allocations++;
	interruptible += !sigismember(&blocked, SIGUSR1);
}

void *malloc(size_t size)
{
	note_allocation();
	return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	note_allocation();
	return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	note_allocation();
	return __libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	note_allocation();
	return __libc_memalign(alignment, size);
}

void free(void *ptr)
{
	if (ptr)
		note_allocation();
	__libc_free(ptr);
}

static void allocate_in_calls(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, SUM_COUNT, 0);

	watch_allocations = true;
	CHECK_OK(sum_call(&sum, NULL));
	CHECK_OK(zcoll_destroy(dup_of(r->comm)));
	CHECK_GE(allocations, 1);
	allocations = 0;
	for (int i = 0; i < 200; i++)
		CHECK_OK(zcoll_barrier(r->comm, NULL));
	watch_allocations = false;
	CHECK_EQ(interruptible, 0);
	/* Each would cost two system calls. */
	CHECK_LE(allocations, 20);
	sum_finish(&sum);
}

/* With threads, glibc's fork() waits for the locks that its allocator holds. */
TEST(no_handler_runs_inside_the_allocator)
{
	CLUSTER();
	RUN_ON("001", .body = allocate_in_calls);
}
#endif

TEST_HARNESS_MAIN
