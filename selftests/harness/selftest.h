/* SPDX-License-Identifier: MIT */
/* What a test program that runs jobs includes. */
#ifndef SELFTESTS_HARNESS_SELFTEST_H
#define SELFTESTS_HARNESS_SELFTEST_H

#include <kselftest_harness.h>

#include "buffer.h"
#include "job.h"

/* A job's watchdog comes first: it knows TEST_SLOWDOWN, and says more. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 600

#endif /* SELFTESTS_HARNESS_SELFTEST_H */
