// SPDX-License-Identifier: MIT
/*
 * A job to look at: job NAME. Once it is ready, rank 0 says so, and obeys a letter
 * at a time from its input: "r" is one allreduce of BYTES from zcoll_alloc(), "g"
 * goes on with those for ever, "b" is a broadcast from malloc(), and "m" is messages
 * to rank 1. It echoes each. Meanwhile the other ranks wait in a broadcast.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <zcoll/zcoll.h>

#define BYTES ((size_t)1 << 20)

static void check(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", zcoll_last_error());
		exit(EXIT_FAILURE);
	}
}

static void reduce(struct zcoll_comm *comm, void *buf)
{
	check(zcoll_allreduce(comm, buf, buf, BYTES / sizeof(float), ZCOLL_F32,
			      ZCOLL_SUM, NULL));
}

static void pass_messages(struct zcoll_comm *comm, void *buf)
{
	for (int i = 0; i < 100; i++)
		check(zcoll_rank(comm) ? zcoll_recv(comm, buf, BYTES, ZCOLL_U8,
						    0, 0, NULL, NULL) :
					 zcoll_send(comm, buf, BYTES, ZCOLL_U8,
						    1, 0, NULL));
}

int main(int argc, char **argv)
{
	struct zcoll_init_opts opts = { .size = sizeof(opts),
					.name = argv[argc - 1] };
	char *plain = aligned_alloc(64, BYTES);
	struct zcoll_comm *comm;
	void *shared;

	if (!plain)
		return EXIT_FAILURE;
	check(zcoll_init(&comm, &opts));
	check(zcoll_alloc(&shared, BYTES));
	memset(shared, 0, BYTES);
	memset(plain, 0, BYTES);
	for (int32_t order = '.'; order != EOF;) {
		check(zcoll_barrier(comm, NULL));
		if (!zcoll_rank(comm)) {
			printf("%c\n", order);
			fflush(stdout);
			order = getchar();
		}
		check(zcoll_broadcast(comm, &order, &order, 1, ZCOLL_I32, 0,
				      NULL));
		if (order == 'b')
			check(zcoll_broadcast(comm, plain, plain, BYTES,
					      ZCOLL_U8, 0, NULL));
		if (order == 'm')
			pass_messages(comm, shared);
		if (order == 'r')
			reduce(comm, shared);
		while (order == 'g')
			reduce(comm, shared);
	}
	zcoll_destroy(comm);
	free(plain);
	return EXIT_SUCCESS;
}
