// SPDX-License-Identifier: MIT
/* Whether each path within a node can be used here, and if not, what to do. */
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "transport/probe.h"
#include "transport/shm/endpoint.h"

static void probe_arena(struct zcoll_path_info *info, const char *detail)
{
	struct zcoll_arena *arena;
	void *ptr;
	int err = zcoll_arena_get(&arena);

	if (!err) {
		err = zcoll_arena_alloc(1, &ptr);
		if (!err)
			zcoll_arena_free(ptr);
		zcoll_arena_put();
	}
	if (err)
		zcoll_probe_report(
			info, zcoll_last_error(),
			"allow memfd_create, and check ulimit -n, -f and -v");
	else
		zcoll_probe_report(info, detail, "");
}

static bool may_trace_anyone(void)
{
	const unsigned int cap_sys_ptrace = 19;
	const char *caps;
	char text[4096];

	if (!zcoll_read_file("/proc/self/status", text, sizeof(text)))
		return false;
	caps = strstr(text, "CapEff:");
	return caps && (strtoull(caps + strlen("CapEff:"), NULL, 16) &
			BIT(cap_sys_ptrace));
}

static void probe_cma(struct zcoll_path_info *info)
{
	const struct zcoll_peer self = { .pid = getpid() };
	char from = 1, to, text[16];
	const struct iovec local = { &to, 1 }, remote = { &from, 1 };
	int err = zcoll_peer_read(&self, &local, &remote, 1);
	long scope = 0;

	if (zcoll_read_file("/proc/sys/kernel/yama/ptrace_scope", text,
			    sizeof(text)))
		scope = strtol(text, NULL, 10);
	if (err) {
		zcoll_set_error("process_vm_readv: %s", strerror(-err));
		zcoll_probe_report(
			info, zcoll_last_error(),
			"allow process_vm_readv in the seccomp profile, or load the module");
	} else if (scope >= 3 || (scope && !may_trace_anyone())) {
		zcoll_set_error(
			"Yama's ptrace_scope is %ld, which keeps ranks from reading each other",
			scope);
		zcoll_probe_report(
			info, zcoll_last_error(),
			"set kernel.yama.ptrace_scope=0, or load the module");
	} else {
		zcoll_probe_report(
			info, "one copy by the kernel, from any memory", "");
	}
}

static void probe_pin(struct zcoll_path_info *info)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	struct zcoll_query query;
	int fd = zcoll_device_open(&query);

	if (fd < 0) {
		zcoll_probe_report(info, zcoll_last_error(),
				   zcoll_probe_module_remedy(fd));
		return;
	}
	close(fd);
	zcoll_probe_report(info,
			   "zero copy from any memory, through the module", "");
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur != RLIM_INFINITY)
		zcoll_append(info->detail, sizeof(info->detail),
			     "; up to %zu KiB a user (ulimit -l)",
			     (size_t)limit.rlim_cur / KIB);
}

static void probe_dma(struct zcoll_path_info *info)
{
	struct zcoll_query query;
	int fd = zcoll_device_open(&query), channels;

	if (fd < 0) {
		zcoll_probe_report(info, zcoll_last_error(),
				   zcoll_probe_module_remedy(fd));
		return;
	}
	channels = zcoll_device_channels(fd);
	close(fd);
	if (channels == -ENODEV) {
		zcoll_probe_report(
			info, zcoll_last_error(),
			"load a driver that is in the module's dma_drivers, such as idxd, and keep its dma_channels above 0");
	} else if (channels < 0) {
		zcoll_probe_report(info, zcoll_last_error(),
				   zcoll_probe_module_remedy(-EPROTONOSUPPORT));
	} else {
		zcoll_probe_report(
			info, "copies by DMA engines, through the module", "");
		zcoll_append(info->detail, sizeof(info->detail),
			     "; channels: %d", channels);
	}
}

void zcoll_shm_probe(enum zcoll_path path, struct zcoll_path_info *info)
{
	if (path == ZCOLL_PATH_SHM)
		probe_arena(info, "two copies, through shared memory");
	else if (path == ZCOLL_PATH_MAP)
		probe_arena(info, "zero copy from zcoll_alloc memory");
	else if (path == ZCOLL_PATH_CMA)
		probe_cma(info);
	else if (path == ZCOLL_PATH_PIN)
		probe_pin(info);
	else
		probe_dma(info);
}
