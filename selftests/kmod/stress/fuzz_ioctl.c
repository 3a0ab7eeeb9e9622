// SPDX-License-Identifier: MIT
/* The fuzzer's commands. */
#include <string.h>
#include <sys/ioctl.h>

#include "fuzz.h"

#define MAX_ARG 256
#define COMMAND(context, name, arg) \
	fuzz_command(context, ZCOLL_IOC_##name, &(arg), sizeof(arg))

void mutate(void *data, size_t size)
{
	static const uint64_t edges[] = { 0,
					  1,
					  8,
					  PAGE - 1,
					  PAGE,
					  PAGE + 1,
					  1 << 16,
					  1 << 30,
					  INT32_MAX,
					  UINT32_MAX,
					  (uint64_t)1 << 38,
					  INT64_MAX,
					  -PAGE,
					  UINT64_MAX };

	for (bool go = !well_behaved && one_in(6); go; go = one_in(3)) {
		size_t width = size >= 8 && one_in(2) ? 8 : 4;
		char *field = (char *)data + below(size / width) * width;
		uint64_t value = 0;

		memcpy(&value, field, width);
		if (one_in(3))
			value = any_of(edges);
		else if (one_in(2))
			value ^= (uint64_t)1 << below(8 * width);
		else
			value += (below(5) - 2) * (one_in(2) ? PAGE : 1);
		memcpy(field, &value, width);
	}
}

/* The module would write to whatever we let it pin, and call wherever we say. */
static void confine(unsigned long code, void *arg, const void *meant)
{
	struct zcoll_region_register *reg = arg;
	struct zcoll_rdma_connect *call = arg;

	if (code == ZCOLL_IOC_REGION_REGISTER &&
	    reg->addr - (uintptr_t)ARENA >
		    (uintptr_t)(RING(NR_CONTEXTS) - ARENA))
		reg->addr |= (uint64_t)1 << 55;
	if (code == ZCOLL_IOC_RDMA_CONNECT)
		memcpy(call->address,
		       ((const struct zcoll_rdma_connect *)meant)->address,
		       sizeof(call->address));
}

int fuzz_command(int context, unsigned long code, void *arg, size_t size)
{
	uint64_t copy[(PAGE + MAX_ARG) / sizeof(uint64_t)] = { 0 };
	void *given = copy;
	int err;

	*(uint32_t *)arg = size;
	memcpy(copy, arg, size);
	mutate(copy, size + 8);
	confine(code, copy, arg);
	if (!well_behaved && one_in(100))
		given = one_in(2) ? NULL : ARENA + ARENA_PAGES * PAGE - 4;
	err = command(CONTEXT_FD(context), code, given);
	if (err || given != copy)
		return -1;
	count(&score->ioctls[_IOC_NR(code)]);
	memcpy(arg, copy, size);
	return 0;
}

void fuzz_new_domain(int context)
{
	struct zcoll_domain_create create = { 0 };

	if (COMMAND(context, DOMAIN_CREATE, create))
		return;
	if (well_behaved || one_in(4))
		dup2(create.domain_fd, DOMAIN_FD);
	close(create.domain_fd);
}

/* The old context ends when its ring is replaced too. */
void fuzz_reopen(int context)
{
	struct zcoll_domain_join join = { .domain_fd = DOMAIN_FD };
	struct zcoll_rdma_listen listen = { 0 };
	struct zcoll_query ask = { 0 };
	int fd = context_open();

	dup2(fd, CONTEXT_FD(context));
	close(fd);
	COMMAND(context, QUERY, ask);
	COMMAND(context, DOMAIN_JOIN, join);
	fuzz_ring_setup(context);
	memcpy(listen.secret, SECRET, sizeof(listen.secret));
	if (!COMMAND(context, RDMA_LISTEN, listen))
		known[context].port = listen.port;
	for (int i = 0; i < NR_KNOWN; i++)
		fuzz_register(context);
	fuzz_connect(context);
}

void fuzz_register(int context)
{
	size_t first = below(ARENA_PAGES);
	struct zcoll_region_register reg = {
		.flags = !well_behaved && one_in(4) ? ZCOLL_REGISTER_WATCH : 0,
		.addr = (uintptr_t)(one_in(30) ? VIEW(below(NR_KNOWN +
							    NR_CONTEXTS)) :
						 ARENA + first * PAGE),
		.length =
			(1 + below(one_in(4) ? ARENA_PAGES - first : 4)) * PAGE,
	};

	if (!COMMAND(context, REGION_REGISTER, reg))
		known[context].regions[reg.slot % NR_KNOWN] =
			(struct known_region){ reg.id, reg.length };
}

void fuzz_region(int context)
{
	struct zcoll_region_id region = {
		.id = any_of(near(context)->regions).id
	};

	if (!one_in(3)) {
		COMMAND(context, REGION_CHECK, region);
	} else if (!COMMAND(context, REGION_DEREGISTER, region)) {
		fuzz_register(context);
	}
}

/* Addresses of the guest's own network, of which the last is nobody's. */
void fuzz_connect(int context)
{
	static const char *const addresses[] = { HERE,
						 HERE,
						 HERE,
						 HERE6,
						 HERE6,
						 "::ffff:127.0.0.1",
						 "::ffff:10.77.0.99" };
	struct zcoll_rdma_connect call =
		call_to(any_of(addresses), near(any_context())->port);

	if (!COMMAND(context, RDMA_CONNECT, call))
		known[context].connections[0] = call.connection;
}

void fuzz_disconnect(int context)
{
	struct zcoll_rdma_destroy destroy = {
		.connection = any_of(near(context)->connections)
	};

	COMMAND(context, RDMA_DESTROY, destroy);
}
