// SPDX-License-Identifier: MIT
/* Path verbs: what it pins, and what it makes of other devices and kernels. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include "../../harness/guest.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

#define BYTES (256 * KIB)

static bool pretend_efa, pretend_old_kernel;
static struct ibv_device **(*real_device_list)(int *nr);

static struct ibv_device **list_as_efa(int *nr)
{
	struct ibv_device **devices = real_device_list(nr);

	for (int i = 0; devices && devices[i]; i++) {
		devices[i]->node_type = IBV_NODE_UNSPECIFIED;
		devices[i]->transport_type = IBV_TRANSPORT_UNSPECIFIED;
	}
	return devices;
}

static enum ibv_fork_status fork_is_unsafe(void)
{
	return IBV_FORK_DISABLED;
}

/* The library finds rdma-core's functions through this. */
__attribute__((visibility("default"))) void *dlsym(void *handle,
						   const char *name)
{
	typeof(dlsym) *real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");

	if (pretend_old_kernel && !strcmp(name, "ibv_is_fork_initialized"))
		return fork_is_unsafe;
	if (pretend_efa && !strcmp(name, "ibv_get_device_list")) {
		real_device_list = real(handle, name);
		return list_as_efa;
	}
	return real(handle, name);
}

static void probe_efa(struct rank *r)
{
	struct zcoll_path_info info = { .size = sizeof(info) };

	pretend_efa = true;
	CHECK_OK(zcoll_probe_path(ZCOLL_PATH_VERBS, &info));
	CHECK(!info.usable);
	CHECK(strstr(info.detail, "is InfiniBand or RoCE"));
}

TEST(a_device_without_connected_queue_pairs_is_not_usable)
{
	RUN_SITE(.no_init = true, .body = probe_efa);
}

static int old_node;
static bool with_module;

static void age_one(struct rank *r)
{
	pretend_old_kernel = site_node == old_node;
	CHECK_OK(setenv("ZCOLL_MODULE", with_module ? "1" : "0", 1));
}

static void transfer_both_kinds(struct rank *r)
{
	void *library;

	CHECK_EQ(site_transfer(r->comm, map_pages(BYTES), BYTES, 0).staged,
		 r->rank && !with_module ? BYTES : 0);
	CHECK_OK(zcoll_alloc(&library, BYTES));
	CHECK_EQ(site_transfer(r->comm, library, BYTES, 1).staged, 0);
	CHECK_OK(zcoll_free(library));
}

TEST(private_memory_is_not_registered_where_fork_would_break_it)
{
	for (old_node = 0; old_node < 2; old_node++) {
		struct site site = { .paths = { "verbs", "verbs" },
				     .before_init = age_one,
				     .body = transfer_both_kinds };

		ASSERT_EQ(0, site_run(&site));
		EXPECT_EQ(site_node == old_node, job_notices(&site.job, 0));
	}
}

TEST(the_module_vouches_for_what_it_watches)
{
	with_module = true;
	RUN_SITE(.paths = { "verbs", "verbs" }, .before_init = age_one,
		 .body = transfer_both_kinds);
}

static size_t pinned_bytes(void)
{
	FILE *file = fopen("/proc/self/status", "re");
	char line[256] = "";

	CHECK(file);
	while (strncmp(line, "VmPin:", 6) != 0)
		CHECK(fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line + 6, NULL, 10) * KIB;
}

/* With no call of the library. */
static void await_pinned(size_t bytes)
{
	int64_t start = now_ms();

	while (pinned_bytes() > bytes) {
		CHECK_WITHIN(start, 2000);
		sleep_ms(20);
	}
}

static void pin_and_let_go(struct rank *r)
{
	size_t before = pinned_bytes();
	void *library;

	CHECK_OK(zcoll_alloc(&library, BYTES));
	site_transfer(r->comm, library, BYTES, 0);
	CHECK_GE(pinned_bytes(), before + BYTES);
	CHECK_OK(zcoll_free(library));
	await_pinned(before);

	/* An idle buffer must leave most of a small limit to others. */
	limit_memlock(3 * BYTES);
	CHECK_OK(zcoll_alloc(&library, BYTES));
	CHECK_EQ(site_transfer(r->comm, library, BYTES, 1).staged, 0);
	await_pinned(before);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

TEST(freed_and_idle_library_memory_is_unpinned)
{
	RUN_SITE(.paths = { "verbs", "verbs" }, .body = pin_and_let_go);
}

TEST_HARNESS_MAIN
