// SPDX-License-Identifier: MIT
/*
 * Each rank passes a value to the next, and reports to rank 0 what it got.
 * Prints, on three ranks:
 *
 *	rank 0 got 20
 *	rank 1 got 0
 *	rank 2 got 10
 */
#include <stdio.h>

#include <zcoll/zcoll.h>

enum {
	TAG_SHIFT,
	TAG_REPORT
};

/* Every rank sends first. In one batch that cannot deadlock, at any size. */
static int shift(struct zcoll_comm *comm, int32_t mine, int32_t *got)
{
	int rank = zcoll_rank(comm), size = zcoll_size(comm);
	const struct zcoll_message messages[] = {
		{ .direction = ZCOLL_SEND,
		  .peer = (rank + 1) % size,
		  .tag = TAG_SHIFT,
		  .type = ZCOLL_I32,
		  .ptr = &mine,
		  .count = 1 },
		{ .direction = ZCOLL_RECV_EXACT,
		  .peer = (rank + size - 1) % size,
		  .tag = TAG_SHIFT,
		  .type = ZCOLL_I32,
		  .ptr = got,
		  .count = 1 },
	};

	return zcoll_batch(comm, messages, 2, NULL);
}

static int report(struct zcoll_comm *comm, int32_t got)
{
	struct zcoll_envelope from;
	int err = 0;

	if (zcoll_rank(comm))
		return zcoll_send(comm, &got, 1, ZCOLL_I32, 0, TAG_REPORT,
				  NULL);
	printf("rank 0 got %d\n", got);
	for (int i = 1; !err && i < zcoll_size(comm); i++) {
		err = zcoll_recv(comm, &got, 1, ZCOLL_I32, ZCOLL_ANY_SOURCE,
				 TAG_REPORT, &from, NULL);
		if (!err)
			printf("rank %d got %d\n", from.rank, got);
	}
	return err;
}

int main(void)
{
	struct zcoll_comm *comm;
	int32_t got;
	int err;

	err = zcoll_init(&comm, NULL);
	if (!err)
		err = shift(comm, 10 * zcoll_rank(comm), &got);
	if (!err)
		err = report(comm, got);
	if (err)
		fprintf(stderr, "%s\n", zcoll_last_error());
	zcoll_destroy(comm);
	return err != 0;
}
