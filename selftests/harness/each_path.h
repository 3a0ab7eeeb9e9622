/* SPDX-License-Identifier: MIT */
/* TEST_F(path, ...) runs once for each data path, named by variant->name. */
#ifndef SELFTESTS_HARNESS_EACH_PATH_H
#define SELFTESTS_HARNESS_EACH_PATH_H

#include "selftest.h"

/* clang-format off */
FIXTURE(path) {};

FIXTURE_VARIANT(path) {
	const char *name;
};

#ifdef ON_MODULE
FIXTURE_VARIANT_ADD(path, pin) { "pin" };
#else
FIXTURE_VARIANT_ADD(path, shm) { "shm" };
FIXTURE_VARIANT_ADD(path, cma) { "cma" };
FIXTURE_VARIANT_ADD(path, map) { "map" };
#endif
/* clang-format on */

FIXTURE_SETUP(path)
{
}

FIXTURE_TEARDOWN(path)
{
}

/* Floats in the rank's kind of memory, for the job's path. */
static inline struct buffer floats_for(const struct rank *r, size_t count)
{
	return buffer_alloc(mem_for_path(r->job->paths), count * sizeof(float),
			    0);
}

/* A right allreduce of 256 KiB, which went by the job's path. */
static inline void allreduce_on_path(const struct rank *r, unsigned int iter)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_ALLREDUCE(r->comm, mem_for_path(r->job->paths), 64 * KIB, iter);
	CHECK_PATH(&mark, path_by_name(r->job->paths));
}

#endif /* SELFTESTS_HARNESS_EACH_PATH_H */
