// SPDX-License-Identifier: MIT
/* The module gives a user no more of an adapter than user-space verbs would. */
#include <glob.h>
#include <libgen.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "../../harness/kmod/pair.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP CGROUP_ROOT "/zcoll-rdma-test"
#define NODE "/dev/infiniband/uverbs0"

static const struct zcoll_sqe accept_entry = { .opcode = ZCOLL_SQE_ACCEPT };

static bool file_is(const char *path, const char *text)
{
	char found[256] = "";
	int fd = open(path, O_RDONLY);

	must(fd >= 0 && read(fd, found, sizeof(found) - 1) >= 0);
	close(fd);
	return !strncmp(found, text, strlen(text));
}

static dev_t node_of(const char *device)
{
	struct stat node = { 0 };
	char path[128];
	glob_t all;

	must(!glob("/sys/class/infiniband_verbs/*/ibdev", 0, NULL, &all));
	for (size_t i = 0; i < all.gl_pathc; i++) {
		if (!file_is(all.gl_pathv[i], device))
			continue;
		snprintf(path, sizeof(path), "/dev/infiniband/%s",
			 basename(dirname(all.gl_pathv[i])));
		must(!stat(path, &node));
	}
	globfree(&all);
	must(node.st_rdev);
	return node.st_rdev;
}

/* Becomes a user in a container that was given one node, or none if @mode is 0. */
static struct end contained_end(dev_t node, mode_t mode)
{
	must(!unshare(CLONE_NEWNS));
	must(!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	must(!mount("tmpfs", "/dev/infiniband", "tmpfs", 0, "mode=755"));
	umask(0);
	must(!mode || !mknod(NODE, S_IFCHR | mode, node));
	become_user(TEST_UID, 64 * MIB);
	return end_open();
}

static bool is_refused(dev_t node, mode_t mode)
{
	pid_t pid = spawn();

	if (!pid) {
		struct zcoll_rdma_listen listen = { .size = sizeof(listen) };
		struct end end = contained_end(node, mode);

		_exit(query(end.rank.fd).rdma_devices ||
		      end_call(&end, call_to(HERE, 1)) != -EACCES ||
		      command(end.rank.fd, ZCOLL_IOC_RDMA_LISTEN, &listen) !=
			      -EACCES);
	}
	return !reap(pid);
}

TEST(needs_the_node)
{
	struct stat other;

	ASSERT_EQ(0, stat("/dev/zcoll", &other));
	EXPECT_TRUE(is_refused(0, 0));
	EXPECT_TRUE(is_refused(node_of("rxe0"), 0644));
	EXPECT_TRUE(is_refused(other.st_rdev, 0666));
	EXPECT_FALSE(is_refused(node_of("rxe0"), 0666));
	EXPECT_TRUE(rdma_idle());
}

/* It has the node of another device, under any name. */
static _Noreturn void use_the_wrong_device(uint32_t port, int pipe)
{
	struct end end = contained_end(node_of("rxe1"), 0666);

	end_listen(&end);
	send_value(pipe, end.port);
	must(query(end.rank.fd).rdma_devices == 1);
	must(!end_call(&end, call_to(HERE, port)));
	must(end_establish(&end) == -EHOSTUNREACH);
	send_value(pipe, 0);
	/* One that is older than the call may fail, and the next turns it away. */
	for (;;)
		must(end_run(&end, accept_entry) == -ENOMEM);
}

TEST_F(pair, each_device_has_its_own_node)
{
	struct end *a = &self->a;
	uint32_t port;
	int ends[2];
	pid_t pid;

	shell("rdma link add rxe1 type rxe netdev lo");
	EXPECT_EQ(2, query(a->rank.fd).rdma_devices);
	end_listen(a);
	queue_submit(&a->queue, accept_entry);
	ASSERT_EQ(0, pipe(ends));
	pid = spawn();
	if (!pid)
		use_the_wrong_device(a->port, ends[1]);
	close(ends[1]);
	port = receive_value(ends[0]);
	if (read(ends[0], &(uint64_t){ 0 }, sizeof(uint64_t)) > 0) {
		EXPECT_EQ(0, end_call(a, call_to(HERE, port)));
		EXPECT_EQ(-ECONNREFUSED, end_establish(a));
	}
	kill(pid, SIGKILL);
	EXPECT_EQ(-SIGKILL, reap(pid));
	/* With an entry's charges still on it. */
	shell("rdma link del rxe1");
}

static bool charged(int handles, int objects)
{
	char text[64];

	snprintf(text, sizeof(text), "rxe0 hca_handle=%d hca_object=%d ",
		 handles, objects);
	return file_is(CGROUP "/rdma.current", text);
}

static void limit(const char *text)
{
	must(!file_write(CGROUP "/rdma.max", text));
}

TEST(rdma_cgroup)
{
	struct end a, b, c;
	struct zcoll_sqe export;

	if (file_write(CGROUP_ROOT "/cgroup.subtree_control", "+rdma"))
		SKIP(return, "this kernel has no rdma cgroup");
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	ASSERT_EQ(0, file_write(CGROUP "/cgroup.procs", "0"));
	set_key_pages(1);
	a = end_open();
	b = end_open();
	c = end_open();

	/* Each end has a protection domain, a queue pair and a CQ. */
	ends_connect(&a, &b);
	EXPECT_TRUE(charged(2, 6));
	end_export(&a, 0, 1);
	EXPECT_TRUE(charged(2, 7));

	limit("rxe0 hca_handle=2 hca_object=7");
	EXPECT_EQ(1, end_export(&a, 1, 1).result);
	export = entry(&a, ZCOLL_SQE_EXPORT, PAGE, 1);
	EXPECT_EQ(-ENOMEM, end_run(&a, export));
	EXPECT_EQ(-ENOMEM, end_call(&c, call_to(HERE, b.port)));

	/* A worker starts an entry that is linked, and the submitter pays. */
	limit("rxe0 hca_object=8");
	queue_add(&a.queue, (struct zcoll_sqe){ .opcode = ZCOLL_SQE_RECV,
						.flags = ZCOLL_SQE_LINK,
						.length = 8,
						.local = a.place,
						.connection = a.connection });
	queue_submit(&a.queue, export);
	EXPECT_EQ(8, end_run(&b, entry(&b, ZCOLL_SQE_SEND, 0, 8)));
	EXPECT_EQ(8, end_result(&a));
	EXPECT_EQ(1, end_result(&a));
	EXPECT_TRUE(charged(2, 8));

	/* Room for no end of a connection, then for the caller, then for both. */
	EXPECT_EQ(0, end_call(&a, call_to(HERE, b.port)));
	queue_submit(&b.queue, accept_entry);
	EXPECT_EQ(-ENOMEM, end_establish(&a));
	limit("rxe0 hca_object=10");
	EXPECT_EQ(0, end_call(&a, call_to(HERE, b.port)));
	EXPECT_EQ(-ENOMEM, end_result(&b));
	limit("rxe0 hca_object=12");
	end_accept(&b);
	EXPECT_TRUE(ends_talk(&a, &b));
	EXPECT_TRUE(charged(2, 12));

	end_close(&a);
	end_close(&b);
	end_close(&c);
	EXPECT_TRUE(charged(0, 0));
	set_key_pages(0);
	/* Linux 6.12 leaves a limit linked to its cgroup after it has freed that. */
	limit("rxe0 hca_handle=max hca_object=max");
	EXPECT_EQ(0, file_write(CGROUP_ROOT "/cgroup.procs", "0"));
	EXPECT_EQ(0, rmdir(CGROUP));
}

static void export_all(const struct end *end, size_t length)
{
	for (size_t at = 0; at < length;)
		at += end_export(end, at, length - at).result;
}

/* Charges are batched per CPU, so the amount is large and not exact. */
TEST_F(pair, keys_are_charged_to_the_memory_cgroup)
{
	const size_t regions = 32, length = 16 * MIB;
	char *buf = pages_alloc(length);
	long long growth = 0;
	struct end wide;

	ends_connect(&self->a, &self->b);
	wide = self->a;
	ASSERT_EQ(0,
		  file_write(CGROUP_ROOT "/cgroup.subtree_control", "+memory"));
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	ASSERT_EQ(0, file_write(CGROUP "/cgroup.procs", "0"));
	for (size_t i = 0; i < regions; i++) {
		wide.place = region_register(wide.rank.fd, buf, length).id;
		growth -= file_value(CGROUP "/memory.current", "");
		export_all(&wide, length);
		growth += file_value(CGROUP "/memory.current", "");
	}
	/* A key has a scatterlist entry of at least 24 bytes for each page. */
	EXPECT_GT(growth, (long long)(regions * length / PAGE * 16));
	EXPECT_EQ(0, file_write(CGROUP_ROOT "/cgroup.procs", "0"));
	EXPECT_EQ(0, rmdir(CGROUP));
}

TEST_HARNESS_MAIN
