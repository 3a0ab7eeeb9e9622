// SPDX-License-Identifier: MIT
/* Asks the module about RDMA, and makes it load zcoll_rdma.ko only if that helps. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/error.h"
#include "kdev/domain.h"
#include "kdev/rdma.h"

static bool state_is(const char *state)
{
	char text[32];

	return zcoll_read_file("/sys/class/misc/zcoll/rdma", text,
			       sizeof(text)) &&
	       !strncmp(text, state, strlen(state));
}

static int count_nodes(void)
{
	glob_t nodes;
	int nr = 0;

	if (glob("/dev/infiniband/uverbs*", GLOB_NOSORT, NULL, &nodes))
		return 0;
	for (size_t i = 0; i < nodes.gl_pathc; i++)
		nr += !faccessat(AT_FDCWD, nodes.gl_pathv[i], R_OK | W_OK,
				 AT_EACCESS);
	globfree(&nodes);
	return nr;
}

/* Fails only if the kernel's list of modules can be read, and lacks ours. */
static int check_installed(void)
{
	char path[128], *line = NULL;
	struct utsname name;
	bool found = false;
	size_t size = 0;
	FILE *list;

	if (uname(&name))
		return 0;
	snprintf(path, sizeof(path), "/lib/modules/%s/modules.dep",
		 name.release);
	list = fopen(path, "re");
	if (!list)
		return 0;
	while (!found && getline(&line, &size, list) > 0)
		found = strstr(line, "zcoll_rdma.ko");
	free(line);
	fclose(list);
	if (found)
		return 0;
	return zcoll_error(-ELIBACC,
			   "zcoll_rdma.ko is not installed for kernel %s",
			   name.release);
}

static int no_rdma(void)
{
	if (!state_is("failed"))
		return zcoll_error(-EOPNOTSUPP,
				   "the module was built without RDMA");
	return check_installed() ?:
				   zcoll_error(-ELIBACC,
					       "modprobe could not load zcoll_rdma.ko");
}

static int no_device(void)
{
	return zcoll_error(
		-ENETDOWN,
		"the module has no RDMA device that this process can open in /dev/infiniband");
}

static int ask(int fd, bool load)
{
	struct zcoll_query query = { .size = sizeof(query) };
	bool failed = state_is("failed");

	if (failed || state_is("unloaded")) {
		int nr = count_nodes();

		if (!nr)
			return no_device();
		if (!load)
			return failed ? no_rdma() : check_installed() ?: nr;
	}
	if (ioctl(fd, ZCOLL_IOC_QUERY, &query))
		return zcoll_errno(ZCOLL_DEVICE " does not answer a query");
	if (!(query.features & ZCOLL_FEATURE_RDMA))
		return no_rdma();
	return (int)query.rdma_devices ?: no_device();
}

int zcoll_device_rdma(bool load)
{
	struct zcoll_query query;
	int fd = zcoll_device_open(&query), nr;

	if (fd < 0)
		return fd;
	nr = ask(fd, load);
	close(fd);
	return nr;
}
