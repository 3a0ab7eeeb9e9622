// SPDX-License-Identifier: MIT
/* Who sees which contexts through netlink, and under which numbers. */
#include <kselftest_harness.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>

#include "../../harness/kmod/end.h"
#include "monitor.h"

#define OTHER_UID (TEST_UID + 1)
#define OVERFLOW_UID 65534

/* Runs @body, which checks with must(), in a process of its own. */
#define in_child(body)                 \
	do {                           \
		pid_t child = spawn(); \
		if (!child) {          \
			body();        \
			_exit(0);      \
		}                      \
		must(!reap(child));    \
	} while (0)

static struct monitor mon;
static struct record got;
static pid_t jobs[2];

static int visible(int cmd)
{
	monitor_open(&mon);
	return monitor_dump(&mon, cmd, 0, &got);
}

static int contexts(void)
{
	return visible(ZCOLL_NL_CMD_GET_CONTEXT);
}

/* TEST_UID's has two contexts, which are connected; the other has one. */
static pid_t job_start(uid_t uid)
{
	int ready[2];
	pid_t pid;

	must(!pipe(ready));
	pid = spawn();
	if (!pid) {
		become_user(uid, 64 * MIB);
		if (uid == TEST_UID) {
			struct end a = end_open(), b = end_open();

			ends_connect(&a, &b);
		} else {
			rank_join(domain_create());
		}
		send_value(ready[1], 0);
		pause();
	}
	close(ready[1]);
	receive_value(ready[0]);
	return pid;
}

static void as_first_user(void)
{
	become_user(TEST_UID, 0);
	must(visible(ZCOLL_NL_CMD_GET_CONNECTION) == 2);
	must(contexts() == 2);
	must(VALUE(&got, PID) == (uint64_t)jobs[0]);
	must(VALUE(&got, UID) == TEST_UID);
	must(monitor_listen(&mon) == -EPERM);
}

static void as_second_user(void)
{
	uint64_t neighbour;

	become_user(OTHER_UID, 0);
	must(!visible(ZCOLL_NL_CMD_GET_CONNECTION));
	must(contexts() == 1 && VALUE(&got, PID) == (uint64_t)jobs[1]);
	neighbour = VALUE(&got, CONTEXT) - 1;
	must(!monitor_dump(&mon, ZCOLL_NL_CMD_GET_CONTEXT, neighbour, &got));
}

/* It may join the group, in its own network namespace, but hears nothing. */
static void as_root_of_own_namespaces(void)
{
	become_user(OTHER_UID, 0);
	must(!unshare(CLONE_NEWUSER | CLONE_NEWNET));
	must(contexts() == 1 && VALUE(&got, UID) == OVERFLOW_UID);
	must(!file_write("/proc/self/uid_map", "0 60002 1"));
	must(contexts() == 1 && VALUE(&got, UID) == 0);
	must(!monitor_listen(&mon));
	rank_join(domain_create());
	must(monitor_next(&mon, &got) == -EAGAIN);
}

static void as_first_process(void)
{
	struct __user_cap_header_struct header = {
		.version = _LINUX_CAPABILITY_VERSION_3,
	};
	struct __user_cap_data_struct none[2] = {};

	must(contexts() == 4 && VALUE(&got, PID) == ABSENT);
	rank_join(domain_create());
	must(contexts() == 5 && VALUE(&got, PID) == 1);
	/* Like a container's root. */
	must(!syscall(SYS_capset, &header, none));
	must(contexts() == 1 && VALUE(&got, PID) == 1);
}

static void in_own_pid_namespace(void)
{
	must(!unshare(CLONE_NEWPID));
	in_child(as_first_process);
}

TEST(each_sees_their_own)
{
	struct rank own = rank_join(domain_create());

	jobs[0] = job_start(TEST_UID);
	jobs[1] = job_start(OTHER_UID);
	EXPECT_EQ(2, visible(ZCOLL_NL_CMD_GET_CONNECTION));
	EXPECT_EQ(4, contexts());
	EXPECT_EQ(OTHER_UID, VALUE(&got, UID));
	in_child(as_first_user);
	in_child(as_second_user);
	in_child(as_root_of_own_namespaces);
	in_child(in_own_pid_namespace);

	for (int i = 0; i < 2; i++) {
		kill(jobs[i], SIGKILL);
		EXPECT_EQ(-SIGKILL, reap(jobs[i]));
	}
	rank_close(&own);
	close(own.domain);
	EXPECT_TRUE(rdma_idle());
}

TEST_HARNESS_MAIN
