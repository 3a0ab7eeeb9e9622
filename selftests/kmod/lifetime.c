// SPDX-License-Identifier: MIT
/* Teardown in every order, and unloading. MODULE_PATH names zcoll.ko. */
#include <kselftest_harness.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "../harness/kmod/util.h"

/* A rank with one region, which it has mapped and read. */
struct owner {
	struct rank rank;
	struct region region;
	char *buf;
	char *view;
};

static struct owner owner_start(int domain, size_t length)
{
	struct owner owner = { rank_join(domain), .buf = pages_alloc(length) };

	fill(owner.buf, length, 1);
	owner.region = region_register(owner.rank.fd, owner.buf, length);
	owner.view = map(domain, owner.region.id, length);
	must(filled(owner.view, length, 1));
	return owner;
}

/* c: close the context; d: close the domain; v, b: unmap the view, the buffer */
static void take_steps(const char *steps)
{
	struct owner owner = owner_start(domain_create(), PAGE);

	for (; *steps; steps++) {
		if (*steps == 'c')
			must(!close(owner.rank.fd));
		else if (*steps == 'd')
			must(!close(owner.rank.domain));
		else
			must(!munmap(*steps == 'v' ? owner.view : owner.buf,
				     PAGE));
	}
}

/* Runs @steps and then exits; then every longer order that starts with them. */
static int try_orders(char *steps, size_t n)
{
	pid_t pid = spawn();
	int orders = 1;

	if (!pid) {
		take_steps(steps);
		_exit(0);
	}
	must(!reap(pid) && module_idle());
	for (const char *step = "cdvb"; *step; step++) {
		if (strchr(steps, *step))
			continue;
		steps[n] = *step;
		orders += try_orders(steps, n + 1);
		steps[n] = '\0';
	}
	return orders;
}

TEST(every_order_then_exit)
{
	long long pins = kernel_pins();
	char steps[5] = "";

	EXPECT_EQ(65, try_orders(steps, 0));
	EXPECT_EQ(pins, kernel_pins());
}

/* The context's descriptor stays open across the exec. */
TEST(some_orders_then_exec)
{
	static const char *const orders[] = { "", "c", "d", "v", "b", "bvd" };
	long long pins = kernel_pins();

	for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
		int link[2];
		pid_t pid;

		ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, link));
		pid = spawn();
		if (!pid) {
			take_steps(orders[i]);
			dup2(link[1], STDIN_FILENO);
			dup2(link[1], STDOUT_FILENO);
			execlp("cat", "cat", NULL);
			_exit(1);
		}
		close(link[1]);
		send_value(link[0], 1);
		ASSERT_EQ(1, receive_value(link[0]));
		EXPECT_TRUE(counter_reaches("domains", 0));
		EXPECT_EQ(0, counter("pinned_bytes"));
		EXPECT_EQ(!strchr(orders[i], 'c'), counter("contexts"));
		EXPECT_EQ(pins, kernel_pins());
		shutdown(link[0], SHUT_WR);
		EXPECT_EQ(0, reap(pid));
		close(link[0]);
	}
	EXPECT_TRUE(module_idle());
}

TEST(death_revokes_while_child_holds_context)
{
	struct rank peer = rank_join(domain_create());
	pid_t pid, heir;
	int link[2];
	char *view;

	ASSERT_EQ(0, prctl(PR_SET_CHILD_SUBREAPER, 1));
	ASSERT_EQ(0, pipe(link));
	pid = spawn();
	if (!pid) {
		struct owner owner = owner_start(peer.domain, MIB);

		heir = fork();
		if (heir) {
			send_value(link[1], heir);
			send_value(link[1], owner.region.id);
		}
		sleep(60);
		_exit(1);
	}
	close(link[1]);
	heir = (pid_t)receive_value(link[0]);
	ASSERT_GT(heir, 0);
	view = map(peer.domain, receive_value(link[0]), MIB);
	EXPECT_TRUE(filled(view, MIB, 1));

	kill(pid, SIGKILL);
	EXPECT_EQ(-SIGKILL, reap(pid));
	EXPECT_TRUE(counter_reaches("pinned_bytes", 0));
	EXPECT_TRUE(zeroed(view, MIB));
	EXPECT_EQ(2, counter("contexts"));
	kill(heir, SIGKILL);
	EXPECT_EQ(-SIGKILL, reap(heir));
	EXPECT_EQ(1, counter("contexts"));
}

/* One notifier ends them all, while another process is closing them. */
TEST(exit_races_with_close)
{
	ASSERT_EQ(0, prctl(PR_SET_CHILD_SUBREAPER, 1));
	for (int round = 0; round < 10; round++) {
		pid_t pid = spawn();
		int fds[16], link[2];
		char byte;

		if (pid) {
			ASSERT_EQ(0, reap(pid));
			ASSERT_GT(wait(NULL), 0);
			ASSERT_TRUE(module_idle());
			continue;
		}
		for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
			fds[i] = owner_start(domain_create(), PAGE).rank.fd;
		must(!pipe(link));
		pid = fork();
		must(pid >= 0);
		if (!pid)
			must(read(link[0], &byte, 1) == 1);
		for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
			close(fds[i]);
		if (pid)
			must(write(link[1], "", 1) == 1);
		_exit(0);
	}
}

TEST(killed_at_any_moment)
{
	long long pins = kernel_pins();

	for (int round = 0; round < 20; round++) {
		pid_t pid = spawn();

		while (!pid) {
			struct owner owner =
				owner_start(domain_create(), 3 * MIB);

			must(!region_check(owner.rank.fd, owner.region.id));
			must(!munmap(owner.buf, 3 * MIB));
			rank_close(&owner.rank);
			close(owner.rank.domain);
		}
		usleep(round * 5000);
		kill(pid, SIGKILL);
		ASSERT_EQ(-SIGKILL, reap(pid));
		ASSERT_TRUE(module_idle());
	}
	EXPECT_EQ(pins, kernel_pins());
}

TEST(unload_is_refused_while_in_use)
{
	struct owner owner = owner_start(domain_create(), PAGE);

	ASSERT_EQ(-EWOULDBLOCK, module_unload("zcoll"));
	fill(owner.buf, PAGE, 2);
	EXPECT_TRUE(filled(owner.view, PAGE, 2));
	rank_close(&owner.rank);
	close(owner.rank.domain);
	/* Only a mapping is left. */
	ASSERT_EQ(-EWOULDBLOCK, module_unload("zcoll"));
	EXPECT_TRUE(zeroed(owner.view, PAGE));
	munmap(owner.view, PAGE);
	ASSERT_EQ(0, module_unload("zcoll"));
	ASSERT_EQ(0, module_load("MODULE_PATH"));
}

TEST(unload_after_job_is_killed)
{
	int ready[2];
	pid_t pid;

	ASSERT_EQ(0, pipe(ready));
	pid = spawn();
	if (!pid) {
		owner_start(domain_create(), MIB);
		send_value(ready[1], 0);
		pause();
	}
	close(ready[1]);
	receive_value(ready[0]);
	ASSERT_EQ(-EWOULDBLOCK, module_unload("zcoll"));
	kill(pid, SIGKILL);
	ASSERT_EQ(-SIGKILL, reap(pid));
	ASSERT_EQ(0, module_unload("zcoll"));
	ASSERT_EQ(0, module_load("MODULE_PATH"));
}

TEST(load_cycles)
{
	int cycles = getenv("TEST_BRIEF") ? 3 : 50;

	for (int cycle = 0; cycle < cycles; cycle++) {
		struct owner owner = owner_start(domain_create(), PAGE);

		rank_close(&owner.rank);
		close(owner.rank.domain);
		munmap(owner.view, PAGE);
		ASSERT_EQ(0, module_unload("zcoll"));
		ASSERT_EQ(0, module_load("MODULE_PATH"));
	}
}

TEST_HARNESS_MAIN
