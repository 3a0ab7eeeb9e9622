// SPDX-License-Identifier: MIT
/* The library meets modules of other ages, which this program makes of the real one. */
#include <linux/zcoll.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "../harness/selftest.h"
#include "../harness/guest.h"
#include "sums.h"

static uint32_t abi_version = ZCOLL_ABI_VERSION;
static uint64_t features_lost, features_gained;

/* Takes the place of the C library's. */
int ioctl(int fd, unsigned long code, ...)
{
	struct zcoll_query *query;
	va_list args;

	va_start(args, code);
	query = va_arg(args, void *);
	va_end(args);
	if ((features_lost & ZCOLL_FEATURE_RING) &&
	    _IOC_TYPE(code) == ZCOLL_IOC_TYPE && code >= ZCOLL_IOC_RING_SETUP) {
		errno = ENOTTY;
		return -1;
	}
	if (syscall(SYS_ioctl, fd, code, query))
		return -1;
	if (code == ZCOLL_IOC_QUERY || code == ZCOLL_IOC_QUERY_CORE) {
		query->abi_version = abi_version;
		query->features = (query->features & ~features_lost) |
				  features_gained;
	}
	return 0;
}

static void staged(struct rank *r)
{
	CHECK_NEW_SUM_BY(r->comm, MEM_MALLOC, MIB, ZCOLL_PATH_SHM);
}

static void pinned(struct rank *r)
{
	CHECK_NEW_SUM_BY(r->comm, MEM_MALLOC, MIB, ZCOLL_PATH_PIN);
}

TEST(another_version_is_passed_over_with_a_notice_that_names_both)
{
	struct job job = { .size = 3, .body = staged };

	abi_version = ZCOLL_ABI_VERSION + 1;
	ASSERT_EQ(0, job_run(&job));
	EXPECT_EQ(1, job_notices(&job, -1));
	EXPECT_TRUE(mentions(job_stderr(&job, 0),
			     "ABI version 2, the library version 1"));
}

TEST(features_that_are_unknown_to_us_do_no_harm)
{
	struct job job = { .size = 2, .body = pinned };

	features_gained = UINT64_MAX << 32;
	ASSERT_EQ(0, job_run(&job));
	EXPECT_EQ(0, job_notices(&job, -1));
}

static void dma_is_refused(struct rank *r)
{
	struct zcoll_comm *comm;

	CHECK_EQ(zcoll_init(&comm, NULL), -EOPNOTSUPP);
	CHECK_MESSAGE("the module is too old to copy");
}

TEST(a_module_with_only_regions_still_pins)
{
	struct job job = { .size = 2, .body = pinned };

	features_lost = ~ZCOLL_FEATURE_REGIONS;
	ASSERT_EQ(0, job_run(&job));
	job.paths = "dma";
	job.no_init = true;
	job.body = dma_is_refused;
	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
