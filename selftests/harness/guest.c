// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <grp.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host.h"
#include "job.h"
#include "guest.h"

#define STATS "/sys/kernel/debug/zcoll/stats"

/* Opened as root, for a user who could not reach them. */
static int stats_fd = -1;
static int build_fd = -1;

static void __attribute__((constructor)) allow_for_emulation(void)
{
	setenv("TEST_SLOWDOWN", "5", 0);
}

void job_kill(struct job *job)
{
	siginfo_t info;

	for (int rank = 0; rank < job->size; rank++)
		CHECK_OK(kill(job->pids[rank], SIGSTOP));
	for (int rank = 0; rank < job->size; rank++)
		CHECK_OK(waitid(P_PID, job->pids[rank], &info,
				WSTOPPED | WEXITED | WNOWAIT));
	for (int rank = 0; rank < job->size; rank++)
		CHECK_OK(kill(job->pids[rank], SIGKILL));
}

static void read_text(int fd, char *text, size_t size)
{
	ssize_t got = pread(fd, text, size - 1, 0);

	CHECK(got > 0);
	text[got] = '\0';
}

static void open_stats(void)
{
	static pid_t opener;

	if (opener == getpid())
		return;
	if (stats_fd >= 0)
		close(stats_fd);
	stats_fd = open(STATS, O_RDONLY | O_CLOEXEC);
	CHECK(stats_fd >= 0);
	opener = getpid();
}

long module_stat(const char *name)
{
	char text[1024] = "\n", key[64];
	const char *line;

	open_stats();
	read_text(stats_fd, text + 1, sizeof(text) - 1);
	snprintf(key, sizeof(key), "\n%s ", name);
	line = strstr(text, key);
	CHECK(line);
	return strtol(line + strlen(key), NULL, 10);
}

void check_module_idle(void)
{
	static const char *const names[] = { "domains", "contexts", "regions",
					     "pinned_bytes" };
	int64_t start = now_ms();

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		check_context("waiting for no %s", names[i]);
		while (module_stat(names[i])) {
			CHECK_WITHIN(start, 1000);
			sleep_ms(5);
		}
	}
	check_context("%s", "");
}

int syscall_counter(const char *name)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr) };
	char text[128];
	int fd;

	snprintf(text, sizeof(text),
		 "/sys/kernel/tracing/events/syscalls/sys_enter_%s/id", name);
	fd = open(text, O_RDONLY | O_CLOEXEC);
	CHECK(fd >= 0);
	read_text(fd, text, sizeof(text));
	close(fd);
	attr.config = strtoull(text, NULL, 10);
	fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	CHECK(fd >= 0);
	return fd;
}

uint64_t syscall_count(int counter)
{
	uint64_t count;

	CHECK_EQ(read(counter, &count, sizeof(count)), sizeof(count));
	return count;
}

void write_text(const char *file, const char *fmt, ...)
{
	int fd = open(file, O_WRONLY | O_CLOEXEC);
	va_list args;
	int written;

	va_start(args, fmt);
	written = vdprintf(fd, fmt, args);
	va_end(args);
	if (written <= 0)
		FAIL_RANK("cannot write to %s", file);
	close(fd);
}

void open_build(void)
{
	if (build_fd < 0)
		build_fd = open(getenv("BUILD_DIR") ?: "build", O_PATH);
	if (build_fd < 0)
		FAIL_RANK("BUILD_DIR does not name the build folder");
}

void become_user(uid_t uid)
{
	open_stats();
	open_build();
	CHECK_OK(setgroups(0, NULL));
	CHECK_OK(setresgid(uid, uid, uid));
	CHECK_OK(setresuid(uid, uid, uid));
	/* A change of user clears both. */
	CHECK_OK(prctl(PR_SET_DUMPABLE, 1));
	CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

void limit_memlock(size_t bytes)
{
	const struct rlimit limit = { bytes, bytes };

	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &limit));
}

void private_dev(mode_t mode)
{
	struct stat device;

	CHECK_OK(stat(DEVICE, &device));
	CHECK(enter_namespaces());
	CHECK_OK(mount("none", "/dev", "tmpfs", 0, "mode=755"));
	if (!mode)
		return;
	CHECK_OK(mknod(DEVICE, S_IFCHR, device.st_rdev));
	CHECK_OK(chmod(DEVICE, mode));
}

void *map_pages(size_t bytes)
{
	void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	CHECK_OK(madvise(start, bytes, MADV_NOHUGEPAGE));
	return start;
}

static void run_info(char *text, size_t size)
{
	int output = memfd_create("info", MFD_CLOEXEC), status;
	pid_t child;

	CHECK(output >= 0);
	open_build();
	child = fork();
	if (!child) {
		dup2(output, STDOUT_FILENO);
		CHECK_OK(fchdir(build_fd));
		CHECK_OK(setenv("LD_LIBRARY_PATH", "/proc/self/cwd/lib", 1));
		execl("bin/zcoll", "zcoll", "info", NULL);
		FAIL_RANK("cannot run zcoll");
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	read_text(output, text, size);
	close(output);
}

void check_info(const char *path, const char *usable, const char *detail,
		const char *remedy)
{
	char text[4096], head[32], *rest, *row, *next;

	run_info(text, sizeof(text));
	fputs(text, stderr);
	snprintf(head, sizeof(head), "\n%-7s%s ", path, usable);
	rest = strstr(text, head);
	CHECK(rest);
	rest++;
	row = strsep(&rest, "\n");
	next = strsep(&rest, "\n");
	CHECK(next && strstr(row, detail));
	CHECK_EQ(!!strstr(next, "to mend: "), !!remedy);
	CHECK(!remedy || strstr(next, remedy));
}
