// SPDX-License-Identifier: MIT
/* More callers than a backlog holds: each has a queue pair, so this is slow. */
#include "../../harness/kmod/pair.h"

#define BACKLOG 1024

static void call(struct end *from, const struct end *to)
{
	struct zcoll_sqe establish = { .opcode = ZCOLL_SQE_ESTABLISH };

	must(!end_call(from, call_to(HERE, to->port)));
	establish.connection = from->connection;
	queue_submit(&from->queue, establish);
}

TEST_F(pair, full_backlog)
{
	struct end *a = &self->a, *b = &self->b;

	if (kernel_before(6, 1) || !kernel_before(6, 17))
		SKIP(return,
			   "this kernel cannot have so many calls unanswered");
	end_listen(b);
	for (int i = 0; i <= BACKLOG; i++)
		call(a, b);
	ASSERT_EQ(-ECONNREFUSED, end_result(a));

	/* Accepting one makes room for one. */
	end_accept(b);
	ASSERT_EQ(0, end_result(a));
	call(a, b);
	call(a, b);
	ASSERT_EQ(-ECONNREFUSED, end_result(a));
	end_accept(b);
	ASSERT_EQ(0, end_result(a));
	EXPECT_EQ(0, queue_unread(&a->queue));
}

TEST_HARNESS_MAIN
