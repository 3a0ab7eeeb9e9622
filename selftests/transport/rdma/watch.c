// SPDX-License-Identifier: MIT
/* Path verbs keeps registrations of ordinary memory for as long as they are right. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <linux/mempolicy.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "../../harness/guest.h"
#include "../../harness/host.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

#define BYTES (128 * KIB)
#define PROT_RW (PROT_READ | PROT_WRITE)
#define FIXED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED)

#undef ibv_reg_mr
static typeof(ibv_reg_mr) *real_reg;
static typeof(ibv_reg_mr_iova2) *real_reg_iova2;
static long nr_registrations;
static struct ibv_mr last;

static struct ibv_mr *count(struct ibv_mr *mr)
{
	nr_registrations++;
	if (mr)
		last = *mr;
	return mr;
}

static struct ibv_mr *reg(struct ibv_pd *pd, void *ptr, size_t len, int access)
{
	return count(real_reg(pd, ptr, len, access));
}

static struct ibv_mr *reg_iova2(struct ibv_pd *pd, void *ptr, size_t len,
				uint64_t iova, unsigned int access)
{
	return count(real_reg_iova2(pd, ptr, len, iova, access));
}

/* The library finds rdma-core's functions through this. */
__attribute__((visibility("default"))) void *dlsym(void *handle,
						   const char *name)
{
	typeof(dlsym) *real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
	void *function = real(handle, name);

	if (function && !strcmp(name, "ibv_reg_mr")) {
		real_reg = function;
		return reg;
	}
	if (function && !strcmp(name, "ibv_reg_mr_iova2")) {
		real_reg_iova2 = function;
		return reg_iova2;
	}
	return function;
}

/* Sends new values without a copy, and returns how many registrations it took. */
static long transfer(struct rank *r, void *data, size_t bytes)
{
	static unsigned int iter;
	long before = nr_registrations;
	struct zcoll_stats delta = site_transfer(r->comm, data, bytes, iter++);

	CHECK_EQ(delta.staged, 0);
	CHECK_EQ(delta.bytes[ZCOLL_PATH_VERBS], r->rank ? bytes : 0);
	return nr_registrations - before;
}

static int64_t pinned(void)
{
	return proc_bytes("/proc/self/status", "VmPin:");
}

/* With no call of the library. */
static void await_pinned(int64_t bytes)
{
	for (int64_t start = now_ms(); pinned() > bytes; sleep_ms(20))
		CHECK_WITHIN(start, 2000);
}

/* So that what the connection itself registers is not counted. */
static void connect_first(struct rank *r)
{
	float word;

	site_transfer(r->comm, &word, sizeof(word), 0);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

/* Counts this thread's system calls, but for those that @filter leaves out. */
static int count_calls(const char *filter)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr) };
	FILE *id = fopen("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id",
			 "re");
	char text[32];
	int fd;

	CHECK(id && fgets(text, sizeof(text), id));
	fclose(id);
	attr.config = strtoull(text, NULL, 10);
	fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	CHECK(fd >= 0);
	CHECK_OK(ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter));
	return fd;
}

/*
 * Soft-RoCE's doorbell is a write() in its provider, where a NIC's is a store, so
 * it is counted apart. Left out are the guest's clock, which has no vDSO, and the
 * yields of a rank that waits. The ranks never sleep, since that would arm the
 * completion queue. A round may still meet the network thread at a lock, so the
 * count is that of the best round.
 */
static void send_warm(struct rank *r)
{
	const struct zcoll_init_opts opts = { .size = sizeof(opts),
					      .flags = ZCOLL_NEVER_SLEEP };
	const size_t bytes = 512 * KIB;
	int doorbells = syscall_counter("write"), others;
	uint64_t least = UINT64_MAX;
	float *data = malloc(bytes);
	char filter[128];
	long ioctls;

	snprintf(filter, sizeof(filter), "id != %d && id != %d && id != %d",
		 SYS_write, SYS_clock_gettime, SYS_sched_yield);
	others = count_calls(filter);
	CHECK_OK(zcoll_init(&r->comm, &opts));
	connect_first(r);
	CHECK_EQ(transfer(r, data, bytes), 1);
	ioctls = module_stat("ioctls");
	for (int round = 0; round < 8; round++) {
		uint64_t rung = syscall_count(doorbells);
		uint64_t made = syscall_count(others);

		CHECK_EQ(transfer(r, data, bytes), 0);
		/* Reading the counter is a call too. */
		made = syscall_count(others) - made - 1;
		rung = syscall_count(doorbells) - rung;
		CHECK_LE(rung, 4);
		if (made < least)
			least = made;
	}
	CHECK_EQ(least, 0);
	CHECK_EQ(module_stat("ioctls"), ioctls);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

TEST(a_warm_send_registers_nothing_and_makes_no_system_call)
{
	RUN_SITE(.paths = { "verbs", "verbs" }, .no_init = true,
		 .body = send_warm);
}

static int memfd;

static char *private(void)
{
	return map_pages(BYTES);
}

static char *shared(void)
{
	memfd = memfd_create("watch", 0);
	CHECK_OK(ftruncate(memfd, BYTES));
	return mmap(NULL, BYTES, PROT_RW, MAP_SHARED, memfd, 0);
}

static char *heap(void)
{
	CHECK(sbrk((intptr_t)(-(uintptr_t)sbrk(0) % PAGE)) != (void *)-1);
	return sbrk(BYTES);
}

static void map_over(char *data)
{
	CHECK(mmap(data + PAGE, PAGE, PROT_RW, FIXED, -1, 0) == data + PAGE);
}

static void unmap(char *data)
{
	CHECK_OK(munmap(data, BYTES));
	CHECK(mmap(data, BYTES, PROT_RW, FIXED, -1, 0) == data);
}

static void move_over(char *data)
{
	CHECK(mremap(private(), BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED,
		     data) == data);
}

static void discard(char *data)
{
	CHECK_OK(madvise(data + BYTES - PAGE, PAGE, MADV_DONTNEED));
}

static void read_zero_page(char *data)
{
	discard(data);
	CHECK(!((volatile char *)data)[BYTES - 1]);
}

static void remove_backing(char *data)
{
	CHECK_OK(madvise(data, PAGE, MADV_REMOVE));
}

static void truncate_file(char *data)
{
	CHECK_OK(ftruncate(memfd, PAGE));
	CHECK_OK(ftruncate(memfd, BYTES));
}

static void trim_heap(char *data)
{
	CHECK(sbrk(0) == data + BYTES);
	CHECK_OK(brk(data));
	CHECK_OK(brk(data + BYTES));
}

/* The child lives on, and shares whatever the kernel has not copied for it. */
static void outlive(pid_t child)
{
	CHECK(child >= 0);
	if (child)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	pause();
}

static void fork_child(char *data)
{
	outlive(fork());
}

static void fork_without_handlers(char *data)
{
	outlive((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
}

static void protect_and_restore(char *data)
{
	CHECK_OK(mprotect(data, BYTES, PROT_NONE));
	CHECK_OK(mprotect(data, BYTES, PROT_RW));
}

/* It is tried, and fails because of the pin. */
static void migrate(char *data)
{
	syscall(SYS_mbind, data, BYTES, MPOL_LOCAL, NULL, 0, MPOL_MF_MOVE);
}

#define CHANGE(make, alloc, least, most)        \
	{                                       \
#make, make, alloc, least, most \
	}

/* With the least and the most registrations that each may cost. */
static const struct {
	const char *name;
	void (*make)(char *data);
	char *(*alloc)(void);
	long least, most;
} changes[] = {
	CHANGE(map_over, private, 1, 1),
	CHANGE(unmap, private, 1, 1),
	CHANGE(move_over, private, 1, 1),
	CHANGE(discard, private, 1, 1),
	CHANGE(read_zero_page, private, 1, 1),
	CHANGE(remove_backing, shared, 1, 1),
	CHANGE(truncate_file, shared, 1, 1),
	CHANGE(trim_heap, heap, 1, 1),
	CHANGE(fork_child, private, 1, 1),
	CHANGE(fork_without_handlers, private, 0, 0),
	/* Kernels before 5.19 copy a pinned page that has been write-protected. */
	CHANGE(protect_and_restore, private, 0, 1),
	CHANGE(migrate, private, 0, 1),
};

static void change_each_way(struct rank *r)
{
	connect_first(r);
	transfer(r, private(), BYTES);
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		char *data = changes[i].alloc();
		long cost;

		check_context("%s", changes[i].name);
		CHECK_EQ(transfer(r, data, BYTES), 1);
		changes[i].make(data);
		cost = transfer(r, data, BYTES);
		CHECK_GE(cost, changes[i].least);
		CHECK_LE(cost, changes[i].most);
		CHECK_EQ(transfer(r, data, BYTES), 0);
	}
}

TEST(a_changed_buffer_gives_the_new_bytes_and_is_warm_again)
{
	RUN_SITE(.paths = { "verbs", "verbs" }, .body = change_each_way);
}

static void keep_just_the_buffer(struct rank *r)
{
	char *data = map_pages(BYTES + PAGE);
	long watches = module_stat("watches");
	int64_t before = pinned();

	CHECK_EQ(transfer(r, data + 100, BYTES), 1);
	CHECK(last.addr == data + 100 && last.length == BYTES);
	CHECK_GE(pinned(), before + (int64_t)BYTES);
	CHECK_EQ(module_stat("watches"), watches + 1);
	CHECK_OK(munmap(data, BYTES + PAGE));
	await_pinned(before);
	for (int64_t start = now_ms(); module_stat("watches") > watches;
	     sleep_ms(20))
		CHECK_WITHIN(start, 2000);
}

static void keep_registered(struct rank *r)
{
	char *data = map_pages(3 * BYTES);
	int64_t before = pinned();

	CHECK_OK(zcoll_register(r->comm, data, 3 * BYTES));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(transfer(r, data + i * BYTES, BYTES), !i);
	CHECK_OK(zcoll_deregister(r->comm, data));
	CHECK_EQ(pinned(), before);
}

static void keep_no_read_only_memory(struct rank *r)
{
	const size_t count = BYTES / sizeof(float);
	float *data = map_pages(BYTES);
	int64_t before = pinned();

	for (unsigned int iter = 0; iter < 2; iter++) {
		values_fill(data, count, r->rank, iter);
		if (r->rank) {
			CHECK_OK(zcoll_recv(r->comm, data, count, ZCOLL_F32, 0,
					    0, NULL, NULL));
		} else {
			CHECK_OK(mprotect(data, BYTES, PROT_READ));
			CHECK_OK(zcoll_send(r->comm, data, count, ZCOLL_F32, 1,
					    0, NULL));
			CHECK_EQ(pinned(), before);
			CHECK_OK(mprotect(data, BYTES, PROT_RW));
		}
		CHECK_VALUES(data, count, 0, iter);
	}
}

/* It is streamed until it has been seen twice. */
static void keep_a_smaller_buffer(struct rank *r)
{
	const size_t bytes = BYTES / 2;
	float *data = map_pages(bytes);

	CHECK_EQ(site_transfer(r->comm, data, bytes, 0).staged,
		 r->rank ? bytes : 0);
	CHECK_EQ(transfer(r, data, bytes), 1);
	CHECK_EQ(transfer(r, data, bytes), 0);
}

static void keep_and_let_go(struct rank *r)
{
	connect_first(r);
	keep_just_the_buffer(r);
	keep_registered(r);
	keep_no_read_only_memory(r);
	keep_a_smaller_buffer(r);
}

TEST(what_is_kept_and_for_how_long)
{
	RUN_SITE(.paths = { "verbs", "verbs" }, .body = keep_and_let_go);
}

#define LIMIT (4 * MIB)

static void limit_and_open(struct rank *r)
{
	limit_memlock(LIMIT);
	become_user(SOME_USER);
}

static void cycle_buffers(struct rank *r)
{
	const size_t bytes = LIMIT / 8;
	char *held = map_pages(BYTES);
	int64_t before;

	connect_first(r);
	CHECK_OK(zcoll_register(r->comm, held, BYTES));
	CHECK_EQ(transfer(r, held, BYTES), 1);
	before = pinned();
	for (int i = 0; i < 5; i++) {
		CHECK_EQ(transfer(r, map_pages(bytes), bytes), 1);
		CHECK_LE(pinned(), before + (int64_t)LIMIT / 2);
	}
	CHECK_GE(pinned(), before + (int64_t)bytes);
	await_pinned(before + (int64_t)LIMIT / 4);
	CHECK_EQ(transfer(r, held, BYTES), 0);
}

TEST(kept_memory_leaves_most_of_the_limit_to_others)
{
	site_shell("chmod 666 " DEVICE);
	RUN_SITE(.paths = { "verbs", "verbs" }, .before_init = limit_and_open,
		 .body = cycle_buffers);
	site_shell("chmod 600 " DEVICE);
}

static void turn_module_off(struct rank *r)
{
	CHECK_OK(setenv("ZCOLL_MODULE", "0", 1));
}

static void register_each_time(struct rank *r)
{
	char *data = map_pages(BYTES);
	int64_t before;

	connect_first(r);
	before = pinned();
	CHECK_OK(zcoll_register(r->comm, data, BYTES));
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(transfer(r, data, BYTES), 1);
		CHECK_EQ(pinned(), before);
	}
	CHECK_OK(zcoll_deregister(r->comm, data));
}

TEST(without_the_module_nothing_ordinary_is_kept)
{
	RUN_SITE(.paths = { "verbs", "verbs" }, .before_init = turn_module_off,
		 .body = register_each_time);
}

TEST_HARNESS_MAIN
