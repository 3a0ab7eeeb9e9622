// SPDX-License-Identifier: MIT
#include <string.h>

#include "sums.h"

/* Prime, so that no page, window or slice is a multiple of it. */
#define PERIOD 509

static size_t fill_period(uint64_t *words, size_t bytes, int first, int ranks,
			  unsigned int round)
{
	size_t count = bytes / 8 < PERIOD ? bytes / 8 : PERIOD;

	for (size_t i = 0; i < count; i++) {
		uint64_t column = mix64((uint64_t)round << 32 | i);

		words[i] = 0;
		for (int rank = first; rank < first + ranks; rank++)
			words[i] += mix64(column + rank);
	}
	return count * 8;
}

void words_fill(void *data, size_t bytes, int rank, unsigned int round)
{
	size_t period = fill_period(data, bytes, rank, 1, round);

	for (size_t done = period; done < bytes; done += period)
		memcpy(data + done, data,
		       period < bytes - done ? period : bytes - done);
}

void check_words(struct place at, const void *data, size_t bytes, int first,
		 int ranks, unsigned int round)
{
	uint64_t want[PERIOD];
	size_t period = fill_period(want, bytes, first, ranks, round);

	for (size_t done = 0; done < bytes; done += period)
		if (memcmp(data + done, want,
			   period < bytes - done ? period : bytes - done) != 0)
			check_fail(
				at,
				"round %u: wrong data after %zu of %zu bytes",
				round, done, bytes);
}

int words_sum(struct zcoll_comm *comm, const void *in, void *out, size_t bytes)
{
	return zcoll_allreduce(comm, in, out, bytes / 8, ZCOLL_U64, ZCOLL_SUM,
			       NULL);
}

void check_sum_by(struct place at, struct zcoll_comm *comm, void *in, void *out,
		  size_t bytes, unsigned int round, enum zcoll_path path)
{
	struct path_mark mark = path_mark(comm);

	words_fill(in, bytes, zcoll_rank(comm), round);
	check_range(at, "zcoll_allreduce()", words_sum(comm, in, out, bytes), 0,
		    0);
	check_words(at, out, bytes, 0, zcoll_size(comm), round);
	check_path(at, &mark, path, 0);
}

void check_new_sum_by(struct place at, struct zcoll_comm *comm,
		      enum mem_kind kind, size_t bytes, enum zcoll_path path)
{
	struct buffer buf = buffer_alloc(kind, bytes, 0);

	check_sum_by(at, comm, buf.data, buf.data, bytes, at.line, path);
	buffer_free(&buf);
}
