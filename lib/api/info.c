// SPDX-License-Identifier: MIT
/* Entry points: what this library is, and what it could use here. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/check.h"
#include "boot/inet.h"
#include "transport/rdma/domain.h"

#define STRINGIFY_TOKEN(x) #x
#define STRINGIFY(x) STRINGIFY_TOKEN(x)

const char *zcoll_version(void)
{
	return STRINGIFY(ZCOLL_VERSION_MAJOR) "." STRINGIFY(
		ZCOLL_VERSION_MINOR) "." STRINGIFY(ZCOLL_VERSION_PATCH);
}

const char *zcoll_simd_name(void)
{
	char name[ZCOLL_SIMD_NAME_SIZE];
	const struct zcoll_kernels *kernels =
		zcoll_kernels_find(zcoll_getenv_simd(name));

	return (kernels ? kernels : zcoll_kernels_find(NULL))->name;
}

size_t zcoll_type_size(enum zcoll_type type)
{
	return zcoll_type_name(type) ? (size_t)1 << zcoll_type_shift(type) : 0;
}

/* A path is usable if it needs no @remedy. */
static void report(struct zcoll_path_info *info, const char *detail,
		   const char *remedy)
{
	info->usable = !*remedy;
	snprintf(info->detail, sizeof(info->detail), "%s", detail);
	snprintf(info->remedy, sizeof(info->remedy), "%s", remedy);
}

static void probe_arena(struct zcoll_path_info *info, const char *detail)
{
	void *ptr;

	if (zcoll_alloc(&ptr, 1)) {
		report(info, zcoll_last_error(),
		       "allow memfd_create, and check ulimit -n, -f and -v");
		return;
	}
	zcoll_free(ptr);
	report(info, detail, "");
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
		report(info, zcoll_last_error(),
		       "allow process_vm_readv in the seccomp profile, or load the module");
	} else if (scope >= 3 || (scope && !may_trace_anyone())) {
		zcoll_set_error(
			"Yama's ptrace_scope is %ld, which keeps ranks from reading each other",
			scope);
		report(info, zcoll_last_error(),
		       "set kernel.yama.ptrace_scope=0, or load the module");
	} else {
		report(info, "one copy by the kernel, from any memory", "");
	}
}

static const char *module_remedy(int err)
{
	if (err == -EACCES || err == -EPERM)
		return "install the module's udev rule; in a container, allow the device";
	if (err == -EPROTONOSUPPORT)
		return "install the module and the library from the same release";
	if (!access("/sys/module/zcoll", F_OK))
		return "the module is loaded: pass " ZCOLL_DEVICE
		       " into the container";
	return "load the module as root: modprobe zcoll, or make kmod and insmod the file that it names";
}

static void probe_pin(struct zcoll_path_info *info)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	struct zcoll_query query;
	int fd = zcoll_device_open(&query);

	if (fd < 0) {
		report(info, zcoll_last_error(), module_remedy(fd));
		return;
	}
	close(fd);
	report(info, "zero copy from any memory, through the module", "");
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
		report(info, zcoll_last_error(), module_remedy(fd));
		return;
	}
	channels = zcoll_device_channels(fd);
	close(fd);
	if (channels == -ENODEV) {
		report(info, zcoll_last_error(),
		       "load a driver that is in the module's dma_drivers, such as idxd, and keep its dma_channels above 0");
	} else if (channels < 0) {
		report(info, zcoll_last_error(),
		       module_remedy(-EPROTONOSUPPORT));
	} else {
		report(info, "copies by DMA engines, through the module", "");
		zcoll_append(info->detail, sizeof(info->detail),
			     "; channels: %d", channels);
	}
}

static void probe_tcp(struct zcoll_path_info *info)
{
	char ip[ZCOLL_ADDRESS_TEXT];
	struct zcoll_address address;

	if (!zcoll_inet_own(&address, 1)) {
		report(info, "this node has no address but loopback",
		       "bring up a network interface");
		return;
	}
	report(info, "between nodes", "");
	zcoll_append(info->detail, sizeof(info->detail), "; this one is at %s",
		     zcoll_address_format_ip(&address, ip));
}

static const char *rdma_remedy(enum zcoll_path path, int err)
{
	if (err == -ENETDOWN)
		return "load the RDMA device's driver and ib_uverbs; in a container, pass /dev/infiniband in";
	if (path == ZCOLL_PATH_RDMA)
		return err == -EOPNOTSUPP ?
			       "build the module for a kernel that has RDMA" :
			       module_remedy(err);
	if (err == -ELIBACC)
		return "install librdmacm, libibverbs and the device's provider";
	if (err == -EPROTONOSUPPORT)
		return "use path tcp on this network";
	if (err == -EBUSY)
		return "fork before zcoll_init, or load the module";
	if (err == -EOPNOTSUPP)
		return "build zcoll with the headers of librdmacm and libibverbs";
	return "load rdma_ucm; in a container, pass /dev/infiniband in";
}

/* @path is rdma or verbs. */
static void probe_rdma(enum zcoll_path path, struct zcoll_path_info *info)
{
	int nr = zcoll_fabric_probe(path);

	if (nr < 0) {
		report(info, zcoll_last_error(), rdma_remedy(path, nr));
		return;
	}
	report(info,
	       path == ZCOLL_PATH_RDMA ?
		       "zero copy between nodes, through the module" :
		       "between nodes, through rdma-core",
	       "");
	zcoll_append(info->detail, sizeof(info->detail), "; %d device%s", nr,
		     nr == 1 ? "" : "s");
}

int zcoll_probe_path(enum zcoll_path path, struct zcoll_path_info *user)
{
	struct zcoll_path_info info = { 0 };

	if (!zcoll_path_name(path))
		return zcoll_error(-EINVAL, "probe_path: %d is not a path",
				   path);
	if (path == ZCOLL_PATH_SHM)
		probe_arena(&info, "two copies, through shared memory");
	else if (path == ZCOLL_PATH_MAP)
		probe_arena(&info, "zero copy from zcoll_alloc memory");
	else if (path == ZCOLL_PATH_CMA)
		probe_cma(&info);
	else if (path == ZCOLL_PATH_PIN)
		probe_pin(&info);
	else if (path == ZCOLL_PATH_DMA)
		probe_dma(&info);
	else if (path == ZCOLL_PATH_RDMA || path == ZCOLL_PATH_VERBS)
		probe_rdma(path, &info);
	else
		probe_tcp(&info);
	return zcoll_copy_out("probe_path", user, &info, sizeof(info));
}
