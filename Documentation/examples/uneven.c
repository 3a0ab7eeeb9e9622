// SPDX-License-Identifier: MIT
/*
 * Each rank has a different number of tokens. A scan numbers them, allgatherv
 * collects them, and one coalesced call sums two separate buffers.
 * Prints, on three ranks:
 *
 *	rank 0: starts at 0 of 6; tokens abbccc; loss 1.5, hits 3 6
 *	rank 1: starts at 1 of 6; tokens abbccc; loss 1.5, hits 3 6
 *	rank 2: starts at 3 of 6; tokens abbccc; loss 1.5, hits 3 6
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <zcoll/zcoll.h>

static void check(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", zcoll_last_error());
		exit(1);
	}
}

static void *zeroed(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory) {
		perror("calloc");
		exit(1);
	}
	return memory;
}

int main(void)
{
	float loss = 0.5f, hits[2] = { 1, 2 };
	const struct zcoll_item items[] = {
		{ &loss, &loss, 1 },
		{ hits, hits, 2 },
	};
	size_t count, first = 0, total = 0, *counts;
	struct zcoll_comm *comm;
	char *tokens;
	int rank;

	check(zcoll_init(&comm, NULL));
	rank = zcoll_rank(comm);
	count = (size_t)rank + 1;

	/* Rank 0 has no output, so its @first stays 0. */
	check(zcoll_exscan(comm, &count, &first, 1, ZCOLL_U64, ZCOLL_SUM,
			   NULL));

	counts = zeroed(zcoll_size(comm), sizeof(*counts));
	check(zcoll_allgather(comm, &count, counts, 1, ZCOLL_U64, NULL));
	for (int i = 0; i < zcoll_size(comm); i++)
		total += counts[i];

	/* In place: the input is this rank's own block of the output. */
	tokens = zeroed(total + 1, 1);
	memset(tokens + first, 'a' + rank % 26, count);
	check(zcoll_allgatherv(comm, tokens, count, tokens, counts, NULL,
			       ZCOLL_U8, NULL));

	check(zcoll_allreduce_coalesced(comm, items, 2, ZCOLL_F32, ZCOLL_SUM,
					NULL));

	printf("rank %d: starts at %zu of %zu; tokens %s; loss %g, hits %g %g\n",
	       rank, first, total, tokens, loss, hits[0], hits[1]);
	free(tokens);
	free(counts);
	return zcoll_destroy(comm) != 0;
}
