// SPDX-License-Identifier: MIT
/* Path ofi, chosen by itself, on a provider that is as demanding as any: see strict.c. */
#include <glob.h>

#include "../../harness/message.h"
#include "../../harness/net/cluster.h"
#include "../../harness/selftest.h"
#include "../../harness/sum.h"
#include "strict.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(glob) __real_glob;

/* The node has a Slingshot device, and no other. */
int __wrap_glob(const char *pattern, int flags,
		int (*on_error)(const char *, int), glob_t *found)
{
	if (strstr(pattern, "/dev/infiniband"))
		return GLOB_NOMATCH;
	return __real_glob(strstr(pattern, "/dev/cxi") ? "/" : pattern, flags,
			   on_error, found);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void install(struct rank *r)
{
	strict_install();
}

/* Returns what rank 1 took of it in packets. */
static uint64_t transfer(struct rank *r, size_t bytes, uint64_t seed)
{
	struct path_mark mark = path_mark(r->comm);

	if (!r->rank) {
		letter_send(r, 1, 0, bytes, seed);
		return 0;
	}
	letter_recv(r, 0, 0, bytes, seed);
	CHECK_PATH(&mark, ZCOLL_PATH_OFI);
	return path_delta(&mark).staged;
}

static void follow_rules(struct rank *r)
{
	struct buffer buf = buffer_alloc(MEM_ZCOLL, LARGE, 0);
	struct path_mark mark;
	size_t registered = 0;

	for (size_t i = 0; i < 40; i++)
		transfer(r, 1 + i * 3001, i);
	CHECK(!r->rank || strict.nr_reordered);
	CHECK_EQ(transfer(r, LARGE, 0), 0);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, MIB + 1, 0);
	CHECK(strict.nr_reads);

	/* Library memory stays registered. */
	for (int i = 0; i < 3; i++) {
		mark = path_mark(r->comm);
		registered = strict.nr_registered;
		CHECK_OK(zcoll_broadcast(r->comm, buf.data, buf.data, LARGE,
					 ZCOLL_U8, 0, NULL));
	}
	CHECK_EQ(strict.nr_registered, registered);
	CHECK_LE(path_delta(&mark).staged, KIB);
	buffer_free(&buf);

	strict.fails_reads = true;
	CHECK_EQ(transfer(r, LARGE, 1), r->rank ? LARGE : 0);
}

TEST(every_rule_is_followed)
{
	CLUSTER();
	RUN_ON("01", .before_init = install, .body = follow_rules);
}

TEST_HARNESS_MAIN
