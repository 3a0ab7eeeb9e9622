/* SPDX-License-Identifier: MIT */
/* An allreduce whose start and check are apart, for calls that do not block. */
#ifndef SELFTESTS_HARNESS_SUM_H
#define SELFTESTS_HARNESS_SUM_H

#include "buffer.h"
#include "job.h"

/* Enough for every path to be used. */
#define SUM_COUNT (48 * KIB)

/* In a test: the job with these fields must pass. */
#define RUN(...)                                  \
	do {                                      \
		struct job job = { __VA_ARGS__ }; \
                                                  \
		ASSERT_EQ(0, job_run(&job));      \
	} while (0)

struct sum {
	struct zcoll_comm *comm;
	struct buffer in, out;
	size_t count;
	int size;
	unsigned int iter;
	struct zcoll_request *request;
};

/* Buffers of the memory that suits the job's path, with the input filled in. */
struct sum sum_make(const struct rank *r, struct zcoll_comm *comm, size_t count,
		    unsigned int iter);
int sum_call(struct sum *sum, const struct zcoll_opts *opts);

/* The call, asking for @sum->request. */
void sum_start(struct sum *sum);

/* Waits for the request if there is one, checks the result and frees all. */
void sum_finish(struct sum *sum);
void sum_free(struct sum *sum);

struct zcoll_comm *dup_of(struct zcoll_comm *comm);
uint64_t calls_of(const struct zcoll_comm *comm);

#endif /* SELFTESTS_HARNESS_SUM_H */
