// SPDX-License-Identifier: MIT
/* The ioctl format and its errors. Also built as a 32-bit program. */
#include <kselftest_harness.h>
#include <signal.h>
#include <sys/time.h>

#include "../harness/kmod/queue.h"

_Static_assert(sizeof(struct zcoll_query) == 56, "ABI");
_Static_assert(sizeof(struct zcoll_domain_create) == 16, "ABI");
_Static_assert(sizeof(struct zcoll_domain_join) == 24, "ABI");
_Static_assert(sizeof(struct zcoll_region_register) == 40, "ABI");
_Static_assert(sizeof(struct zcoll_region_id) == 16, "ABI");
_Static_assert(sizeof(struct zcoll_populate) == 24, "ABI");
_Static_assert(sizeof(struct zcoll_ring_setup) == 32, "ABI");
_Static_assert(sizeof(struct zcoll_ring_submit) == 8, "ABI");
_Static_assert(sizeof(struct zcoll_ring_cancel) == 16, "ABI");
_Static_assert(sizeof(struct zcoll_rdma_listen) == 32, "ABI");
_Static_assert(sizeof(struct zcoll_rdma_connect) == 72, "ABI");
_Static_assert(sizeof(struct zcoll_rdma_destroy) == 16, "ABI");
_Static_assert(sizeof(struct zcoll_hello) == 32, "ABI");
_Static_assert(sizeof(struct zcoll_region_status) == 16, "ABI");
_Static_assert(sizeof(struct zcoll_status) == 256, "ABI");

union arg {
	struct {
		__u32 size;
		__u32 flags;
	};
	struct zcoll_domain_create create;
	struct zcoll_domain_join join;
	struct zcoll_region_register reg;
	struct zcoll_region_id region;
	struct zcoll_populate populate;
	struct zcoll_ring_setup ring;
	struct zcoll_rdma_listen listen;
	struct zcoll_rdma_connect connect;
	struct zcoll_rdma_destroy destroy;
	unsigned char bytes[2 * PAGE];
};

/* clang-format off */
/* A call that would succeed: each test spoils it in one way. */
FIXTURE(call) {
	int fd;
	union arg *arg;
};

FIXTURE_VARIANT(call) {
	unsigned long code;
	__u32 size;
	bool replies;
	bool needs_domain;
	bool needs_ring;
	bool needs_rdma;
};

#define CALL(name, type, ...)                 \
	FIXTURE_VARIANT_ADD(call, name) {     \
		.code = ZCOLL_IOC_##name,     \
		.size = sizeof(struct type),  \
		__VA_ARGS__                   \
	}
/* clang-format on */

CALL(QUERY, zcoll_query, .replies = true);
CALL(QUERY_CORE, zcoll_query, .replies = true);
CALL(DOMAIN_CREATE, zcoll_domain_create, .replies = true);
CALL(DOMAIN_JOIN, zcoll_domain_join, .replies = true);
CALL(REGION_REGISTER, zcoll_region_register, .replies = true,
     .needs_domain = true);
CALL(REGION_DEREGISTER, zcoll_region_id, .needs_domain = true);
CALL(REGION_CHECK, zcoll_region_id, .needs_domain = true);
CALL(POPULATE, zcoll_populate, .needs_domain = true);
CALL(RING_SETUP, zcoll_ring_setup, .replies = true, .needs_domain = true);
CALL(RING_SUBMIT, zcoll_ring_submit, .needs_ring = true);
CALL(RING_CANCEL, zcoll_ring_cancel, .needs_ring = true);
CALL(RDMA_LISTEN, zcoll_rdma_listen, .replies = true, .needs_domain = true,
     .needs_rdma = true);
CALL(RDMA_CONNECT, zcoll_rdma_connect, .replies = true, .needs_domain = true,
     .needs_rdma = true);
CALL(RDMA_DESTROY, zcoll_rdma_destroy, .needs_domain = true,
     .needs_rdma = true);

static const struct zcoll_rdma_connect loopback_call = {
	.size = sizeof(loopback_call),
	.address = { [15] = 1 },
	.port = 1,
};

FIXTURE_SETUP(call)
{
	union arg *arg = (union arg *)pages_alloc(sizeof(*arg));
	char *buf = pages_alloc(PAGE);
	int domain = domain_create();
	struct region region;

	self->arg = arg;
	self->fd = context_open();
	arg->size = variant->size;
	if (variant->needs_rdma &&
	    !(query(self->fd).features & ZCOLL_FEATURE_RDMA)) {
		ASSERT_EQ(-EOPNOTSUPP, command(self->fd, variant->code, arg));
		SKIP(return, "the module was built without RDMA");
	}
	if (variant->code == ZCOLL_IOC_DOMAIN_JOIN)
		arg->join.domain_fd = domain;
	if (!variant->needs_domain && !variant->needs_ring)
		return;

	ASSERT_EQ(0, try_join(self->fd, domain));
	region = region_register(self->fd, buf, PAGE);
	if (variant->code == ZCOLL_IOC_REGION_REGISTER) {
		arg->reg.addr = (uintptr_t)buf;
		arg->reg.length = PAGE;
	} else if (variant->code == ZCOLL_IOC_POPULATE) {
		arg->populate.addr = (uintptr_t)map(domain, region.id, PAGE);
		arg->populate.length = PAGE;
	} else if (variant->code == ZCOLL_IOC_RING_SETUP) {
		arg->ring.sq_entries = 1;
		arg->ring.cq_entries = 1;
	} else if (variant->code == ZCOLL_IOC_RDMA_CONNECT) {
		arg->connect = loopback_call;
	} else if (variant->code == ZCOLL_IOC_RDMA_DESTROY) {
		struct zcoll_rdma_connect call = loopback_call;

		ASSERT_EQ(0, command(self->fd, ZCOLL_IOC_RDMA_CONNECT, &call));
		arg->destroy.connection = call.connection;
	} else if (variant->needs_ring) {
		ASSERT_EQ(0, try_ring_setup(self->fd, 1, 1));
	} else if (variant->code != ZCOLL_IOC_RDMA_LISTEN) {
		arg->region.id = region.id;
	}
}

FIXTURE_TEARDOWN(call)
{
	close(self->fd);
}

TEST_F(call, short_then_exact)
{
	for (__u32 size = 0; size < variant->size; size++) {
		self->arg->size = size;
		EXPECT_EQ(-EINVAL, command(self->fd, variant->code, self->arg));
	}
	self->arg->size = variant->size;
	self->arg->bytes[variant->size] = 0xaa;
	EXPECT_EQ(0, command(self->fd, variant->code, self->arg));
	EXPECT_EQ(0xaa, self->arg->bytes[variant->size]);
}

TEST_F(call, junk_then_zeros)
{
	self->arg->size = PAGE + 1;
	EXPECT_EQ(-E2BIG, command(self->fd, variant->code, self->arg));

	self->arg->size = PAGE;
	self->arg->bytes[variant->size] = 1;
	EXPECT_EQ(-E2BIG, command(self->fd, variant->code, self->arg));
	self->arg->bytes[variant->size] = 0;
	self->arg->bytes[PAGE - 1] = 1;
	EXPECT_EQ(-E2BIG, command(self->fd, variant->code, self->arg));
	self->arg->bytes[PAGE - 1] = 0;

	EXPECT_EQ(0, command(self->fd, variant->code, self->arg));
	EXPECT_EQ(PAGE, self->arg->size);
	EXPECT_TRUE(
		zeroed(self->arg->bytes + variant->size, PAGE - variant->size));
}

/* How many of the lowest bits of its flags a command knows. */
static int nr_flags(unsigned long code)
{
	if (code == ZCOLL_IOC_REGION_REGISTER || code == ZCOLL_IOC_RING_SUBMIT)
		return 2;
	return code == ZCOLL_IOC_RING_CANCEL || code == ZCOLL_IOC_RDMA_CONNECT;
}

TEST_F(call, misuse)
{
	char *edge = pages_alloc(PAGE) + PAGE - 4;
	union arg *arg = self->arg;

	EXPECT_EQ(-EFAULT, command(self->fd, variant->code, NULL));
	memcpy(edge, arg, 4);
	EXPECT_EQ(-EFAULT, command(self->fd, variant->code, edge));
	if (variant->needs_domain) {
		EXPECT_EQ(-ENOTCONN,
			  command(context_open(), variant->code, arg));
	}

	for (int bit = nr_flags(variant->code);
	     bit < 32 && variant->code != ZCOLL_IOC_QUERY &&
	     variant->code != ZCOLL_IOC_QUERY_CORE;
	     bit++) {
		arg->flags = 1U << bit;
		EXPECT_EQ(-EOPNOTSUPP, command(self->fd, variant->code, arg));
	}
	arg->flags = 0;
	if (variant->code == ZCOLL_IOC_DOMAIN_CREATE)
		arg->create.__reserved = 1;
	else if (variant->code == ZCOLL_IOC_REGION_REGISTER)
		arg->reg.__reserved = 1;
	else if (variant->code == ZCOLL_IOC_RDMA_LISTEN)
		arg->listen.__reserved = 1;
	else if (variant->code == ZCOLL_IOC_RDMA_DESTROY)
		arg->destroy.__reserved = 1;
	else
		return;
	EXPECT_EQ(-EOPNOTSUPP, command(self->fd, variant->code, arg));
}

TEST_F(call, failed_reply_is_undone)
{
	long long domains = counter("domains"), regions = counter("regions");
	long long connections = counter("connections");
	uint64_t pinned = query(self->fd).pinned_bytes;

	ASSERT_EQ(0, mprotect(self->arg, PAGE, PROT_READ));
	if (variant->replies) {
		EXPECT_EQ(-EFAULT, command(self->fd, variant->code, self->arg));
		EXPECT_EQ(domains, counter("domains"));
		EXPECT_EQ(regions, counter("regions"));
		EXPECT_EQ(connections, counter("connections"));
		EXPECT_EQ(pinned, query(self->fd).pinned_bytes);
		ASSERT_EQ(0, mprotect(self->arg, PAGE, PROT_RW));
	}
	EXPECT_EQ(0, command(self->fd, variant->code, self->arg));
}

TEST(unknown_command)
{
	struct zcoll_query arg = { .size = sizeof(arg) };
	int fd = context_open();

	EXPECT_EQ(-ENOTTY, command(fd, ZCOLL_IOC_QUERY_CORE + 1, &arg));
	EXPECT_EQ(-ENOTTY, command(fd, _IO(ZCOLL_IOC_TYPE, 0xff), &arg));
	EXPECT_EQ(-ENOTTY, command(fd, _IO(ZCOLL_IOC_TYPE + 1, 0), &arg));
	EXPECT_EQ(-ENOTTY, command(fd, _IOWR(ZCOLL_IOC_TYPE, 0, arg), &arg));
	EXPECT_EQ(-ENOTTY, command(domain_create(), ZCOLL_IOC_QUERY, &arg));
}

TEST(query_values)
{
	long long ioctls = counter("ioctls");
	struct zcoll_query info = query(context_open());

	EXPECT_EQ(ZCOLL_ABI_VERSION, info.abi_version);
	EXPECT_TRUE(info.features & ZCOLL_FEATURE_REGIONS);
	EXPECT_TRUE(info.features & ZCOLL_FEATURE_RING);
	EXPECT_EQ(1024, info.max_contexts);
	EXPECT_EQ(1024, info.max_regions);
	EXPECT_EQ(256ULL << 30, info.max_region_bytes);
	EXPECT_EQ(0, info.pinned_bytes);
	EXPECT_EQ(ioctls + 1, counter("ioctls"));
}

TEST(join)
{
	int fd = context_open(), domain = domain_create();

	EXPECT_EQ(FD_CLOEXEC, fcntl(domain, F_GETFD));
	EXPECT_EQ(-EBADF, try_join(fd, -1));
	EXPECT_EQ(-EINVAL, try_join(fd, fd));
	EXPECT_EQ(0, try_join(fd, domain));
	EXPECT_EQ(-EBUSY, try_join(fd, domain));
	EXPECT_EQ(-EBUSY, try_join(fd, domain_create()));
}

static volatile sig_atomic_t ticks_left;

static void tick(int number __attribute__((unused)))
{
	static const struct itimerval off;

	if (--ticks_left <= 0)
		setitimer(ITIMER_REAL, &off, NULL);
}

/* A burst of signals that do not ask for system calls to be restarted. */
static void start_ticks(void)
{
	const struct itimerval timer = { { 0, 500 }, { 0, 500 } };
	const struct sigaction action = { .sa_handler = tick };

	ticks_left = 50;
	must(!sigaction(SIGALRM, &action, NULL));
	must(!setitimer(ITIMER_REAL, &timer, NULL));
}

/* The first join and the first registration each lock every mapping. */
TEST(signals_do_not_interrupt)
{
	int fd = context_open(), domain = domain_create();
	size_t length = 4096 * PAGE;
	char *buf = pages_alloc(length);

	for (size_t at = PAGE; at < length; at += 2 * PAGE)
		ASSERT_EQ(0, mprotect(buf + at, PAGE, PROT_NONE));
	start_ticks();
	EXPECT_EQ(0, try_join(fd, domain));
	start_ticks();
	EXPECT_EQ(0, try_register(fd, buf, PAGE));
	signal(SIGALRM, SIG_IGN);
}

TEST(bad_ranges)
{
	struct rank rank = rank_join(domain_create());
	struct zcoll_region_register arg = {
		.size = sizeof(arg),
		.addr = -(uint64_t)PAGE,
		.length = 2 * PAGE,
	};
	char *buf = pages_alloc(2 * PAGE);

	EXPECT_EQ(-EINVAL, try_register(rank.fd, buf, 0));
	EXPECT_EQ(-EINVAL, try_register(rank.fd, buf + 1, PAGE));
	EXPECT_EQ(-EINVAL, try_register(rank.fd, buf, PAGE + 1));
	EXPECT_EQ(-EINVAL, command(rank.fd, ZCOLL_IOC_REGION_REGISTER, &arg));
	arg.addr = 0xffff888000000000;
	EXPECT_EQ(-EFAULT, command(rank.fd, ZCOLL_IOC_REGION_REGISTER, &arg));
	EXPECT_EQ(-EFAULT, try_register(rank.fd, NULL, PAGE));
	EXPECT_EQ(0, query(rank.fd).pinned_bytes);
}

TEST(region_life)
{
	struct rank rank = rank_join(domain_create());
	char *buf = pages_alloc(3 * PAGE);
	struct region region = region_register(rank.fd, buf, 3 * PAGE), next;
	char *view = map(rank.domain, region.id, 3 * PAGE);

	EXPECT_NE(0, region.id);
	EXPECT_EQ(region.id, region_state(&rank, region));
	EXPECT_EQ(3 * PAGE, rank.status->regions[region.slot].length);
	fill(buf, 3 * PAGE, 1);
	EXPECT_TRUE(filled(view, 3 * PAGE, 1));
	EXPECT_EQ(-ENOENT, region_check(rank.fd, region.id + 1));
	EXPECT_EQ(-ENOENT, region_check(rank.fd, region.id + PAGE));
	EXPECT_EQ(-ENOENT, region_deregister(rank.fd, rank.join.status_offset));

	EXPECT_EQ(0, region_deregister(rank.fd, region.id));
	EXPECT_EQ(0, region_state(&rank, region));
	EXPECT_EQ(-ENOENT, region_deregister(rank.fd, region.id));
	EXPECT_EQ(-ENOENT, region_check(rank.fd, region.id));

	next = region_register(rank.fd, buf, 3 * PAGE);
	EXPECT_EQ(region.slot, next.slot);
	EXPECT_GE(next.id, region.id + 3 * PAGE);
	EXPECT_TRUE(zeroed(view, 3 * PAGE));
}

TEST_HARNESS_MAIN
