// SPDX-License-Identifier: MIT
/* Taking completions with ZCOLL_SUBMIT_POLL, and the return to interrupts. */
#include <time.h>

#include "../../harness/kmod/pair.h"

static int enter(const struct end *end, uint32_t flags)
{
	struct zcoll_ring_submit arg = { .size = sizeof(arg), .flags = flags };

	return command(end->queue.fd, ZCOLL_IOC_RING_SUBMIT, &arg);
}

static int poll_result(const struct end *end)
{
	time_t start = time(NULL);

	while (!queue_unread(&end->queue))
		must(!enter(end, ZCOLL_SUBMIT_POLL) && time(NULL) < start + 10);
	return end_result(end);
}

/* The first message uses up the interrupt for which the queue was armed. */
static void silence(const struct end *from, const struct end *to)
{
	for (int i = 0; i < 3; i++) {
		queue_add(&to->queue, entry(to, ZCOLL_SQE_RECV, 0, 100));
		must(!enter(to, ZCOLL_SUBMIT_POLL));
		queue_submit(&from->queue, entry(from, ZCOLL_SQE_SEND, 0, 100));
		must(poll_result(to) == 100 && end_result(from) == 100);
	}
	must(!enter(to, ZCOLL_SUBMIT_POLL));
}

TEST_F(pair, flags)
{
	EXPECT_TRUE(query(self->a.rank.fd).features & ZCOLL_FEATURE_POLL);
	EXPECT_EQ(0, enter(&self->a, ZCOLL_SUBMIT_POLL));
	EXPECT_EQ(0, enter(&self->a, ZCOLL_SUBMIT_STOP_POLLING));
	EXPECT_EQ(-EINVAL, enter(&self->a, ZCOLL_SUBMIT_POLL |
						   ZCOLL_SUBMIT_STOP_POLLING));
}

TEST_F(pair, a_poller_runs_a_chain)
{
	struct end *a = &self->a, *b = &self->b;
	struct zcoll_cqe export;

	ends_connect(a, b);
	fill(b->buf, 4 * PAGE, 1);
	export = end_export(b, 0, 4 * PAGE);
	for (int i = 0; i < 3; i++) {
		struct zcoll_sqe sqe = read_entry(a, 4 * PAGE * i, export);

		sqe.flags = i < 2 ? ZCOLL_SQE_LINK : 0;
		queue_add(&a->queue, sqe);
	}
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(4 * PAGE, poll_result(a));
		EXPECT_TRUE(filled(a->buf + 4 * PAGE * i, 4 * PAGE, 1));
	}
}

/* ends_talk() sleeps for its completions. Teardown comes within a lease. */
TEST_F(pair, interrupts_return_when_asked_and_by_themselves)
{
	struct end *a = &self->a, *b = &self->b;

	ends_connect(a, b);
	silence(a, b);
	ASSERT_EQ(0, enter(b, ZCOLL_SUBMIT_STOP_POLLING));
	EXPECT_TRUE(ends_talk(a, b));
	silence(a, b);
	EXPECT_TRUE(ends_talk(a, b));
	silence(a, b);
}

TEST_F(pair, a_poller_learns_of_a_failure)
{
	struct end *a = &self->a, *b = &self->b;

	ends_connect(a, b);
	silence(a, b);
	queue_submit(&b->queue, entry(b, ZCOLL_SQE_RECV, 0, 100));
	ASSERT_EQ(0, end_destroy(a));
	EXPECT_EQ(-ECONNRESET, poll_result(b));
}

TEST_HARNESS_MAIN
