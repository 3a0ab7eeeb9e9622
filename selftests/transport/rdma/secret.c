// SPDX-License-Identifier: MIT
/* A verbs listener, called from its own process with good and bad hellos. */
#include <endian.h>

#include <kselftest_harness.h>

#undef ARRAY_SIZE
#include "boot/inet.h"
#include "transport/net/context.h"
#include "transport/rdma/domain.h"
#include "transport/rdma/verbs/verbs.h"

#define RESOLVE_MS 30000
/* InfiniBand's reason for a rejection by the listener itself. */
#define REJECTED_BY_CONSUMER 28

/* Returns 0, the reason for a rejection, or -1. With no channel, calls block. */
static int call(struct zcoll_address to, struct zcoll_hello hello, size_t len)
{
	struct ibv_qp_init_attr attributes = { .cap = { 1, 1, 1, 1 },
					       .qp_type = IBV_QPT_RC };
	struct rdma_conn_param param = { .private_data = &hello,
					 .private_data_len = len };
	union zcoll_sockaddr address;
	struct rdma_cm_id *id;
	int result = -1;

	zcoll_address_to_socket(&to, &address);
	if (zcoll_verbs.rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP))
		return -1;
	if (!zcoll_verbs.rdma_resolve_addr(id, NULL, &address.any,
					   RESOLVE_MS) &&
	    !zcoll_verbs.rdma_resolve_route(id, RESOLVE_MS) &&
	    !zcoll_verbs.rdma_create_qp(id, NULL, &attributes)) {
		if (!zcoll_verbs.rdma_connect(id, &param))
			result = 0;
		else if (errno == ECONNREFUSED)
			result = id->event->status;
		zcoll_verbs.rdma_destroy_qp(id);
	}
	zcoll_verbs.rdma_destroy_id(id);
	return result;
}

#define EXPECT_REJECTION(field, flip)                                        \
	do {                                                                 \
		struct zcoll_hello bad = good;                               \
                                                                             \
		bad.field ^= (flip);                                         \
		EXPECT_EQ(REJECTED_BY_CONSUMER, call(us, bad, sizeof(bad))); \
	} while (0)

TEST(a_listener_takes_only_callers_with_its_secret)
{
	struct zcoll_hello good = { .magic = htole32(ZCOLL_HELLO_MAGIC),
				    .version = htole32(ZCOLL_HELLO_VERSION),
				    .caller = htole64(1) };
	struct zcoll_address us;
	struct zcoll_net_context *net_context;

	ASSERT_EQ(1, zcoll_inet_own(&us, 1));
	ASSERT_EQ(0, zcoll_net_context_open(&net_context));
	ASSERT_EQ(0, zcoll_rdma_domain_open(BIT(ZCOLL_PATH_VERBS), &us.port));
	memcpy(good.secret, zcoll_net.self.key, sizeof(good.secret));

	EXPECT_REJECTION(secret[0], 1);
	EXPECT_REJECTION(secret[sizeof(good.secret) - 1], 0x80);
	EXPECT_REJECTION(magic, 1);
	EXPECT_REJECTION(version, 2);
	EXPECT_REJECTION(caller, good.caller);
	EXPECT_EQ(REJECTED_BY_CONSUMER, call(us, good, 0));
	EXPECT_EQ(0, call(us, good, sizeof(good)));
	zcoll_net_context_close(net_context);
}

TEST_HARNESS_MAIN
