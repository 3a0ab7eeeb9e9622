// SPDX-License-Identifier: MIT
/* Survivors on several nodes agree, wherever in a shrink another rank dies. */
#include <sys/socket.h>
#include <sys/syscall.h>

#include "../lib/selftest.h"
#include "../net/cluster.h"

struct fate {
	int victim;
	int sends;
};

/* Once it is positive, the send that brings it to 0 is this process's last. */
static int sends_left;

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	ssize_t sent = syscall(SYS_sendmsg, fd, message, flags);

	if (__atomic_load_n(&sends_left, __ATOMIC_RELAXED) &&
	    !__atomic_sub_fetch(&sends_left, 1, __ATOMIC_RELAXED))
		raise(SIGKILL);
	return sent;
}

/* A survivor may be through with one shrink before it hears of the death. */
static void shrink_to_survivors(struct rank *r)
{
	struct zcoll_comm *smaller;
	struct path_mark mark;

	do {
		CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
		CHECK_OK(zcoll_destroy(r->comm));
		r->comm = smaller;
	} while (zcoll_size(r->comm) == r->size);
	CHECK_EQ(zcoll_size(r->comm), r->size - 1);
	mark = path_mark(r->comm);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 1000, 1);
	/* The second rank of a node gets small results from the first. */
	if (r->rank != 2)
		CHECK_TCP(&mark, 1);
}

static void die_in_shrink(struct rank *r)
{
	const struct fate *fate = r->arg;
	struct zcoll_comm *smaller;

	/* This connects all ranks, so that notes leave one by one. */
	CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
	job_barrier(r);
	if (r->rank == fate->victim) {
		__atomic_store_n(&sends_left, fate->sends, __ATOMIC_RELAXED);
		zcoll_shrink(smaller, &smaller, NULL);
		raise(SIGKILL);
	}
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = smaller;
	shrink_to_survivors(r);
}

/* The launcher's word that the job is spread saves a wait. */
static void be_spread(struct rank *r)
{
	setenv("RANK", getenv("ZCOLL_RANK") ?: "", 1);
	setenv("WORLD_SIZE", "4", 1);
	setenv("LOCAL_WORLD_SIZE", "1", 1);
	unsetenv("ZCOLL_RANK");
	unsetenv("ZCOLL_SIZE");
}

TEST(a_death_after_each_message)
{
	struct fate fate;

	CLUSTER();
	for (fate.victim = 0; fate.victim < 2; fate.victim++)
		for (fate.sends = 1; fate.sends <= 14; fate.sends++)
			RUN_ON("0112", .before_init = be_spread,
			       .body = die_in_shrink, .arg = &fate,
			       .killed = RANK_BIT(fate.victim));
}

TEST_HARNESS_MAIN
