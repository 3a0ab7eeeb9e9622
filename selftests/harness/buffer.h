/* SPDX-License-Identifier: MIT */
/* Buffers between canaries, and values that tell where they came from. */
#ifndef SELFTESTS_HARNESS_BUFFER_H
#define SELFTESTS_HARNESS_BUFFER_H

#include <stddef.h>
#include <stdint.h>

#include "check.h"

/* What a new buffer is filled with. */
#define BUFFER_POISON 0xa5

enum mem_kind {
	MEM_MALLOC,
	MEM_ZCOLL,
};

struct buffer {
	void *data;
	size_t bytes;
	enum mem_kind kind;
	void *base;
};

/* @bytes of poison that start @offset bytes past a multiple of 64. */
struct buffer buffer_alloc(enum mem_kind kind, size_t bytes, size_t offset);

/* Both fail the rank if a canary has changed. */
void buffer_check(const struct buffer *buf);
void buffer_free(struct buffer *buf);

/* Whether nothing has been written to @buf. */
bool buffer_untouched(const struct buffer *buf);

/* The kind of memory that lets the path of that name run; NULL is automatic. */
enum mem_kind mem_for_path(const char *name);
enum zcoll_path path_by_name(const char *name);

/* A well-mixed function of @x, and so a random number generator. */
static inline uint64_t mix64(uint64_t x)
{
	x += 0x9e3779b97f4a7c15;
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

/* Whole numbers that depend on rank, index and @iter; their sums are exact. */
void values_fill(float *data, size_t count, int rank, unsigned int iter);

/* @data is what values_fill() gives for @rank. */
#define CHECK_VALUES(data, count, rank, iter) \
	check_sums(HERE, data, count, rank, 1, iter)

/* @data is the sum of that over @size ranks. */
#define CHECK_SUMS(data, count, size, iter) \
	check_sums(HERE, data, count, 0, size, iter)

/* Allreduces @count floats between new buffers, and checks the result. */
#define CHECK_ALLREDUCE(comm, kind, count, iter) \
	check_allreduce(HERE, comm, kind, count, iter)

void check_sums(struct place at, const float *data, size_t count, int first,
		int ranks, unsigned int iter);
void check_allreduce(struct place at, struct zcoll_comm *comm,
		     enum mem_kind kind, size_t count, unsigned int iter);

#endif /* SELFTESTS_HARNESS_BUFFER_H */
