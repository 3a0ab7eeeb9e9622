/* SPDX-License-Identifier: MIT */
/*
 * Checks for code that runs in a rank, where kselftest's ASSERT_*() cannot
 * reach. A failed one prints its place and ends the rank, which fails the job.
 */
#ifndef SELFTESTS_HARNESS_CHECK_H
#define SELFTESTS_HARNESS_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#include <zcoll/zcoll.h>

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#endif

/* A sanitizer maps and touches memory of its own. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Where a check stands, for helpers that report their caller's line. */
struct place {
	const char *file;
	int line;
};

#define HERE ((struct place){ __FILE__, __LINE__ })

#define FAIL_RANK(...) check_fail(HERE, __VA_ARGS__)
#define CHECK(cond) ((cond) ? (void)0 : FAIL_RANK("%s is false", #cond))
#define CHECK_EQ(got, want) check_range(HERE, #got, got, want, 0)
#define CHECK_LE(got, most) check_range(HERE, #got, got, most, -1)
#define CHECK_GE(got, least) check_range(HERE, #got, got, least, 1)
#define CHECK_OK(call) CHECK_EQ(call, 0)

/* zcoll_last_error() contains the formatted text, not followed by a digit. */
#define CHECK_MESSAGE(...) check_message(HERE, __VA_ARGS__)

/*
 * Since path_mark(), this rank took some bytes by @path and none by another,
 * but for at most @staged bytes by shm.
 */
#define CHECK_PATH(mark, path) check_path(HERE, mark, path, 0)
#define CHECK_PATH_BUT(mark, path, staged) check_path(HERE, mark, path, staged)

struct path_mark {
	const struct zcoll_comm *comm;
	struct zcoll_stats stats;
};

struct path_mark path_mark(const struct zcoll_comm *comm);

/* What the communicator has done since @mark. */
struct zcoll_stats path_delta(const struct path_mark *mark);

/* Names the case in hand, for the report of any later failure. */
void check_context(const char *fmt, ...) __attribute__((format(printf, 1, 2)));

/* Whether @text contains @part, not followed by a digit. */
bool mentions(const char *text, const char *part);

void check_fail(struct place at, const char *fmt, ...)
	__attribute__((noreturn, format(printf, 2, 3)));
void check_range(struct place at, const char *what, long long got,
		 long long bound, int side);
void check_message(struct place at, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));
void check_path(struct place at, const struct path_mark *mark,
		enum zcoll_path path, uint64_t staged);

#endif /* SELFTESTS_HARNESS_CHECK_H */
