// SPDX-License-Identifier: MIT
/* Path ofi on a provider that loses a packet: see strict.c. */
#include "../../harness/message.h"
#include "../../harness/net/cluster.h"
#include "../../harness/selftest.h"
#include "../../harness/sum.h"
#include "strict.h"

static void install(struct rank *r)
{
	strict_install();
}

/* What follows the lost packet must not be taken in its place. */
static void lose_packet(struct rank *r)
{
	struct zcoll_comm *doomed = dup_of(r->comm);
	char data[EAGER] = { 0 };
	int err = 0;

	CHECK_OK(zcoll_barrier(r->comm, NULL));
	strict.fails_send = !r->rank && !r->arg;
	strict.drops_send = !r->rank && r->arg;
	for (int i = 0; !r->rank && !err && i < 2; i++)
		err = zcoll_send(doomed, data, sizeof(data), ZCOLL_U8, 1, 0,
				 NULL);
	CHECK_EQ(err   ?:
			 zcoll_recv(doomed, data, sizeof(data), ZCOLL_U8,
				    !r->rank, 0, NULL, NULL),
		 -ECONNRESET);
	CHECK_MESSAGE(
		"the libfabric connection of rank 0 to rank 1 on node1 (10.77.0.2) has failed: %s",
		r->arg ? "a message was lost" : "No route to host");

	/* A later communicator starts afresh. */
	CHECK_OK(zcoll_destroy(r->comm));
	CHECK_OK(zcoll_shrink(doomed, &r->comm, NULL));
	CHECK_OK(zcoll_destroy(doomed));
	CHECK_EQ(zcoll_size(r->comm), 2);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, MIB, 0);
}

TEST(a_lost_packet_is_a_named_error)
{
	CLUSTER();
	RUN_ON("01", .paths = "ofi", .before_init = install,
	       .body = lose_packet);
}

TEST(so_is_one_that_the_provider_does_not_report)
{
	CLUSTER();
	RUN_ON("01", .paths = "ofi", .before_init = install, .arg = "silently",
	       .body = lose_packet);
}

TEST_HARNESS_MAIN
