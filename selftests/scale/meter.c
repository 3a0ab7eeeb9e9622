// SPDX-License-Identifier: MIT
/*
 * The kernel counts system calls, by perf events on the tracepoint at their
 * exit, each with a filter. That stops no thread, unlike ptrace, and also sees
 * the calls that the C library makes for itself.
 */
#include <dirent.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../harness/check.h"
#include "../harness/host.h"
#include "../harness/job.h"
#include "meter.h"

#define TRACEFS "/sys/kernel/tracing"

/* Newer architectures have only the later of each pair of calls. */
#ifndef SYS_poll
#define SYS_poll SYS_ppoll
#define SYS_epoll_wait SYS_epoll_pwait
#endif

const char *const figure_names[NR_FIGURES] = {
	"descriptors",	"memory",	"heap",
	"messages",	"milliseconds", "cpu_microseconds",
	"socket_calls", "system_calls", "waiting_calls",
};

static uint64_t tracepoint;
static int counters[NR_FIGURES];
static int64_t base[NR_FIGURES];
static atomic_int most_open;

/*
 * A new descriptor takes the lowest free number. So number n is only ever in
 * use if n + 1 were open at once, and each is either closed or still open.
 */
static void note_descriptor(int fd)
{
	int most = most_open;

	while (fd >= most &&
	       !atomic_compare_exchange_weak(&most_open, &most, fd + 1))
		;
}

int close(int fd)
{
	note_descriptor(fd);
	return (int)syscall(SYS_close, fd);
}

static void note_open_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	const struct dirent *entry;

	CHECK(dir);
	while ((entry = readdir(dir)))
		if (atoi(entry->d_name) != dirfd(dir))
			note_descriptor(atoi(entry->d_name));
	closedir(dir);
}

static int open_counter(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr),
					.config = tracepoint,
					.inherit = 1 };

	return (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1,
			    PERF_FLAG_FD_CLOEXEC);
}

void meter_prepare(void)
{
	static const char path[] = TRACEFS "/events/raw_syscalls/sys_exit/id";
	char text[32];
	FILE *file;
	int probe;

	if (access(path, F_OK))
		mount("none", TRACEFS, "tracefs", 0, NULL);
	file = fopen(path, "re");
	if (!file)
		return;
	CHECK(fgets(text, sizeof(text), file));
	fclose(file);
	tracepoint = strtoull(text, NULL, 10);
	probe = open_counter();
	if (probe < 0)
		tracepoint = 0;
	else
		close(probe);
}

/* A long wait asks by fcntl(), ten times a second, whether local peers live. */
static void open_counters(void)
{
	char waits[192], filters[NR_FIGURES][256];

	snprintf(
		waits, sizeof(waits),
		"id == %d || id == %d || id == %d || id == %d || id == %d || ret == %d || (ret == 0 && (id == %d || id == %d))",
		SYS_sched_yield, SYS_futex, SYS_clock_nanosleep,
		SYS_clock_gettime, SYS_fcntl, -EAGAIN, SYS_poll,
		SYS_epoll_wait);
	sprintf(filters[WAITING_CALLS], "%s", waits);
	sprintf(filters[SYSTEM_CALLS], "!(%s)", waits);
	sprintf(filters[SOCKET_CALLS],
		"ret > 0 && (id == %d || id == %d || id == %d || id == %d)",
		SYS_sendmsg, SYS_sendto, SYS_recvmsg, SYS_recvfrom);
	for (int i = SOCKET_CALLS; i < NR_FIGURES; i++) {
		counters[i] = open_counter();
		CHECK_GE(counters[i], 0);
		CHECK_OK(ioctl(counters[i], PERF_EVENT_IOC_SET_FILTER,
			       filters[i]));
	}
}

static int64_t read_counter(enum figure figure)
{
	int64_t count;

	CHECK_EQ(read(counters[figure], &count, sizeof(count)), sizeof(count));
	return count;
}

static void read_holdings(int64_t *figures)
{
	static const char rollup[] = "/proc/self/smaps_rollup";
	struct mallinfo2 heap = mallinfo2();

	note_open_descriptors();
	figures[DESCRIPTORS] = most_open;
	figures[HEAP] = (int64_t)(heap.uordblks + heap.hblkhd);
	figures[MEMORY] = proc_bytes(rollup, "Anonymous:") +
			  proc_bytes(rollup, "Pss_Shmem:") +
			  proc_bytes("/proc/self/status", "VmPTE:");
}

static void read_work(const struct zcoll_comm *comm, int64_t *figures)
{
	struct timespec cpu;

	CHECK_OK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu));
	figures[CPU_MICROSECONDS] = cpu.tv_sec * 1000000 + cpu.tv_nsec / 1000;
	figures[MILLISECONDS] = now_ms();
	figures[MESSAGES] = comm ? (int64_t)path_mark(comm).stats.messages : 0;
}

void meter_open(void)
{
	/* A huge page would hide all growth but for a rare step of 2 MiB. */
	CHECK_OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	closefrom(STDERR_FILENO + 1);
	most_open = 0;
	if (tracepoint)
		open_counters();
	read_holdings(base);
}

/* SYSTEM_CALLS is read last here and first below, so it sees just one read. */
void meter_start(const struct zcoll_comm *comm)
{
	read_work(comm, base);
	if (!tracepoint)
		return;
	base[SOCKET_CALLS] = read_counter(SOCKET_CALLS);
	base[WAITING_CALLS] = read_counter(WAITING_CALLS);
	base[SYSTEM_CALLS] = read_counter(SYSTEM_CALLS) + 1;
}

void meter_read(const struct zcoll_comm *comm, int64_t *figures)
{
	if (tracepoint) {
		figures[SYSTEM_CALLS] = read_counter(SYSTEM_CALLS);
		figures[WAITING_CALLS] = read_counter(WAITING_CALLS);
		figures[SOCKET_CALLS] = read_counter(SOCKET_CALLS);
	}
	read_work(comm, figures);
	read_holdings(figures);
	for (int i = 0; i < NR_FIGURES; i++)
		figures[i] = i < SOCKET_CALLS || tracepoint ?
				     figures[i] - base[i] :
				     NOT_COUNTED;
}
