/* SPDX-License-Identifier: MIT */
/* Error messages, which are kept per thread, and notices, which are printed. */
#ifndef ZCOLL_BASE_ERROR_H
#define ZCOLL_BASE_ERROR_H

#include <errno.h>

#include "base/util.h"

#define ZCOLL_MESSAGE_SIZE 512
#define ZCOLL_MAX_ERRNO 4095

/* The arguments may include zcoll_last_error(), to add to it. */
void zcoll_set_error(const char *fmt, ...) PRINTF(1, 2) __attribute__((cold));

/* Sets this thread's message, and evaluates to @err, a negative errno. */
#define zcoll_error(err, ...)                 \
	({                                    \
		int error_code_ = (err);      \
		zcoll_set_error(__VA_ARGS__); \
		error_code_;                  \
	})

/* The same for the failure that errno holds, with its text appended. */
#define zcoll_errno(fmt, ...) \
	zcoll_error(last_errno(), fmt ": %m", ##__VA_ARGS__)

#define zcoll_no_memory() zcoll_error(-ENOMEM, "out of memory")

static inline int last_errno(void)
{
	int err = -errno;

	return err < 0 ? err : -EIO;
}

/* Prints a line to stderr in one write, so that ranks do not interleave. */
void zcoll_print(const char *fmt, ...) PRINTF(1, 2);

/* Prints at most once per process for each call site. */
#define zcoll_notice(...)                                                 \
	do {                                                              \
		static bool said_;                                        \
                                                                          \
		if (!__atomic_exchange_n(&said_, true, __ATOMIC_RELAXED)) \
			zcoll_print(__VA_ARGS__);                         \
	} while (0)

#endif /* ZCOLL_BASE_ERROR_H */
