/* SPDX-License-Identifier: MIT */
/*
 * Data that is cheap under emulation: 64-bit integers that depend on rank, index
 * and round, and repeat, so that memcpy() and memcmp() do nearly all the work.
 */
#ifndef SELFTESTS_KDEV_SUMS_H
#define SELFTESTS_KDEV_SUMS_H

#include "../harness/buffer.h"
#include "../harness/job.h"

void words_fill(void *data, size_t bytes, int rank, unsigned int round);

/* @data is the sum of words_fill() over @ranks ranks, from rank @first. */
#define CHECK_WORDS(data, bytes, first, ranks, round) \
	check_words(HERE, data, bytes, first, ranks, round)

/* Fills @in, allreduces it, and checks @out and that only @path ran. */
#define CHECK_SUM_BY(comm, in, out, bytes, round, path) \
	check_sum_by(HERE, comm, in, out, bytes, round, path)

/* The same, in place in a new buffer of @kind. */
#define CHECK_NEW_SUM_BY(comm, kind, bytes, path) \
	check_new_sum_by(HERE, comm, kind, bytes, path)

int words_sum(struct zcoll_comm *comm, const void *in, void *out, size_t bytes);

void check_words(struct place at, const void *data, size_t bytes, int first,
		 int ranks, unsigned int round);
void check_sum_by(struct place at, struct zcoll_comm *comm, void *in, void *out,
		  size_t bytes, unsigned int round, enum zcoll_path path);
void check_new_sum_by(struct place at, struct zcoll_comm *comm,
		      enum mem_kind kind, size_t bytes, enum zcoll_path path);

#endif /* SELFTESTS_KDEV_SUMS_H */
