// SPDX-License-Identifier: MIT
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "util.h"

/* Opened early, since only root can reach it and some tests give that up. */
static int stats_fd = -1;

void die(const char *file, int line, const char *what)
{
	dprintf(STDERR_FILENO, "# %s:%d: failed: %s (errno: %m)\n", file, line,
		what);
	_exit(1);
}

int command(int fd, unsigned long code, void *arg)
{
	return ioctl(fd, code, arg) ? -errno : 0;
}

int context_open(void)
{
	int fd = open("/dev/zcoll", O_RDWR);

	must(fd >= 0);
	return fd;
}

struct zcoll_query query(int fd)
{
	struct zcoll_query arg = { .size = sizeof(arg) };

	must(!command(fd, ZCOLL_IOC_QUERY, &arg));
	return arg;
}

int domain_create(void)
{
	struct zcoll_domain_create arg = { .size = sizeof(arg) };
	int fd = context_open();

	must(!command(fd, ZCOLL_IOC_DOMAIN_CREATE, &arg));
	close(fd);
	return arg.domain_fd;
}

int try_join(int fd, int domain)
{
	struct zcoll_domain_join arg = {
		.size = sizeof(arg),
		.domain_fd = domain,
	};

	return command(fd, ZCOLL_IOC_DOMAIN_JOIN, &arg);
}

struct rank rank_join(int domain)
{
	struct rank rank = {
		.fd = context_open(),
		.domain = domain,
		.join = { .size = sizeof(rank.join), .domain_fd = domain },
	};

	must(!command(rank.fd, ZCOLL_IOC_DOMAIN_JOIN, &rank.join));
	rank.status =
		map(domain, rank.join.status_offset, rank.join.status_bytes);
	return rank;
}

void rank_close(const struct rank *rank)
{
	must(!munmap((void *)rank->status, rank->join.status_bytes));
	must(!close(rank->fd));
}

static int do_register(int fd, const void *addr, uint64_t length,
		       struct region *region)
{
	struct zcoll_region_register arg = {
		.size = sizeof(arg),
		.addr = (uintptr_t)addr,
		.length = length,
	};
	int err = command(fd, ZCOLL_IOC_REGION_REGISTER, &arg);

	*region = (struct region){ arg.id, arg.slot, length };
	return err;
}

int try_register(int fd, const void *addr, uint64_t length)
{
	struct region region;

	return do_register(fd, addr, length, &region);
}

struct region region_register(int fd, const void *addr, size_t length)
{
	struct region region;

	must(!do_register(fd, addr, length, &region));
	return region;
}

int region_deregister(int fd, uint64_t id)
{
	struct zcoll_region_id arg = { .size = sizeof(arg), .id = id };

	return command(fd, ZCOLL_IOC_REGION_DEREGISTER, &arg);
}

int region_check(int fd, uint64_t id)
{
	struct zcoll_region_id arg = { .size = sizeof(arg), .id = id };

	return command(fd, ZCOLL_IOC_REGION_CHECK, &arg);
}

uint64_t region_state(const struct rank *rank, struct region region)
{
	return __atomic_load_n(&rank->status->regions[region.slot].state,
			       __ATOMIC_ACQUIRE);
}

int try_map(int domain, uint64_t offset, size_t length, int prot, int flags)
{
	void *view = mmap(NULL, length, prot, flags, domain, (off_t)offset);

	return view == MAP_FAILED ? -errno : munmap(view, length);
}

void *map(int domain, uint64_t offset, size_t length)
{
	void *view = mmap(NULL, length, PROT_READ, MAP_SHARED, domain,
			  (off_t)offset);

	must(view != MAP_FAILED);
	return view;
}

int populate(int fd, const void *addr, size_t length)
{
	struct zcoll_populate arg = {
		.size = sizeof(arg),
		.addr = (uintptr_t)addr,
		.length = length,
	};

	return command(fd, ZCOLL_IOC_POPULATE, &arg);
}

static char *reserve(size_t length)
{
	char *area = mmap(NULL, length, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	must(area != MAP_FAILED);
	return area;
}

char *pages_alloc(size_t length)
{
	char *buf = reserve(length + 2 * PAGE) + PAGE;

	must(!mprotect(buf, length, PROT_RW));
	must(!madvise(buf, length, MADV_NOHUGEPAGE));
	return buf;
}

char *thp_alloc(size_t length)
{
	const char *rollup = "/proc/self/smaps_rollup";
	long long before = file_value(rollup, "AnonHugePages:");
	char *buf = reserve(length + HUGE_PAGE);
	long long gained;

	buf += -(uintptr_t)buf % HUGE_PAGE;
	must(!mprotect(buf, length, PROT_RW));
	must(!madvise(buf, length, MADV_HUGEPAGE));
	memset(buf, 0, length);
	gained = file_value(rollup, "AnonHugePages:") - before;
	return gained * 1024 >= (long long)length ? buf : NULL;
}

static uint32_t pattern(size_t index, unsigned int seed)
{
	return (index * 2654435761U + (size_t)seed * 40504U) * 2 + 1;
}

void fill(void *buf, size_t length, unsigned int seed)
{
	uint32_t *words = buf;

	for (size_t i = 0; i < length / sizeof(*words); i++)
		words[i] = pattern(i, seed);
}

bool filled(const void *buf, size_t length, unsigned int seed)
{
	const volatile uint32_t *words = buf;

	for (size_t i = 0; i < length / sizeof(*words); i++)
		if (words[i] != pattern(i, seed))
			return false;
	return true;
}

bool zeroed(const void *buf, size_t length)
{
	const volatile uint32_t *words = buf;

	for (size_t i = 0; i < length / sizeof(*words); i++)
		if (words[i])
			return false;
	return true;
}

static long long fd_value(int fd, const char *name)
{
	char text[8192], *rest = text, *line;
	ssize_t n = pread(fd, text, sizeof(text) - 1, 0);

	must(n >= 0);
	text[n] = '\0';
	while ((line = strsep(&rest, "\n")))
		if (!strncmp(line, name, strlen(name)))
			return strtoll(line + strlen(name), NULL, 10);
	return -1;
}

long long file_value(const char *path, const char *name)
{
	int fd = open(path, O_RDONLY);
	long long value;

	must(fd >= 0);
	value = fd_value(fd, name);
	close(fd);
	return value;
}

int file_write(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY), err;

	if (fd < 0)
		return -errno;
	err = write(fd, text, strlen(text)) < 0 ? -errno : 0;
	close(fd);
	return err;
}

#define STATS "/sys/kernel/debug/zcoll/stats"

long long counter(const char *name)
{
	long long value = stats_fd < 0 ? file_value(STATS, name) :
					 fd_value(stats_fd, name);

	must(value >= 0);
	return value;
}

bool counter_reaches(const char *name, long long value)
{
	for (int tries = 0; tries < 1000; tries++) {
		if (counter(name) == value)
			return true;
		usleep(10000);
	}
	dprintf(STDERR_FILENO, "# %s is %lld, not %lld\n", name, counter(name),
		value);
	return false;
}

bool module_idle(void)
{
	bool borrow = stats_fd < 0, idle;

	/* One open serves all the reads; kept, it could hold the module. */
	if (borrow)
		stats_fd = open(STATS, O_RDONLY | O_CLOEXEC);
	must(stats_fd >= 0);
	idle = counter_reaches("domains", 0) &&
	       counter_reaches("contexts", 0) &&
	       counter_reaches("address_spaces", 0) &&
	       counter_reaches("regions", 0) &&
	       counter_reaches("pinned_bytes", 0);
	if (borrow) {
		close(stats_fd);
		stats_fd = -1;
	}
	return idle;
}

long long kernel_pins(void)
{
	must(!file_write("/proc/sys/vm/stat_refresh", "1"));
	return file_value("/proc/vmstat", "nr_foll_pin_acquired") -
	       file_value("/proc/vmstat", "nr_foll_pin_released");
}

int module_load(const char *variable)
{
	const char *path = getenv(variable);
	int fd, err;

	must(path);
	fd = open(path, O_RDONLY);
	must(fd >= 0);
	err = syscall(SYS_finit_module, fd, "", 0) ? -errno : 0;
	close(fd);
	return err;
}

int module_unload(const char *name)
{
	/* If this fails, the module is absent or keeps the other in use. */
	if (!strcmp(name, "zcoll"))
		syscall(SYS_delete_module, "zcoll_rdma", O_NONBLOCK);
	return syscall(SYS_delete_module, name, O_NONBLOCK) ? -errno : 0;
}

bool kernel_before(int major, int minor)
{
	struct utsname name;
	char *rest;
	long ours;

	must(!uname(&name));
	ours = strtol(name.release, &rest, 10);
	return ours != major ? ours < major :
			       strtol(rest + 1, NULL, 10) < minor;
}

pid_t spawn(void)
{
	pid_t pid = fork();

	must(pid >= 0);
	if (!pid)
		must(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	return pid;
}

int reap(pid_t pid)
{
	int status;

	must(waitpid(pid, &status, 0) == pid);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

void send_value(int fd, uint64_t value)
{
	must(write(fd, &value, sizeof(value)) == sizeof(value));
}

uint64_t receive_value(int fd)
{
	uint64_t value;

	must(read(fd, &value, sizeof(value)) == sizeof(value));
	return value;
}

void become_user(uid_t uid, size_t memlock)
{
	struct rlimit limit = { memlock, memlock };

	stats_fd = open(STATS, O_RDONLY | O_CLOEXEC);
	must(stats_fd >= 0);
	must(!setrlimit(RLIMIT_MEMLOCK, &limit));
	must(!setresuid(uid, uid, uid));
	/* The change of user has reset both. */
	must(!prctl(PR_SET_DUMPABLE, 1));
	must(!prctl(PR_SET_PDEATHSIG, SIGKILL));
}
