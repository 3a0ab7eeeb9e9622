// SPDX-License-Identifier: MIT
/* Whether paths rdma and verbs can be used here, and if not, what to do. */
#include "base/error.h"
#include "kdev/rdma.h"
#include "transport/probe.h"
#include "transport/rdma/domain.h"
#include "transport/rdma/probe.h"

static const char *rdma_remedy(enum zcoll_path path, int err)
{
	if (err == -ENETDOWN)
		return "load the RDMA device's driver and ib_uverbs; in a container, pass /dev/infiniband in";
	if (path == ZCOLL_PATH_RDMA && err == -ELIBACC)
		return "as root, run modprobe zcoll_rdma and see dmesg; rebuild the modules if OFED has changed";
	if (path == ZCOLL_PATH_RDMA)
		return err == -EOPNOTSUPP ?
			       "build the module for a kernel that has RDMA" :
			       zcoll_probe_module_remedy(err);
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

void zcoll_rdma_probe_path(enum zcoll_path path, struct zcoll_path_info *info)
{
	int nr = path == ZCOLL_PATH_RDMA ? zcoll_device_rdma(false) :
					   zcoll_rdma_domain_probe(path);

	if (nr < 0) {
		zcoll_probe_report(info, zcoll_last_error(),
				   rdma_remedy(path, nr));
		return;
	}
	zcoll_probe_report(
		info,
		path == ZCOLL_PATH_RDMA ?
			"zero copy between nodes, through the module" :
			"between nodes, through rdma-core",
		"");
	zcoll_append(info->detail, sizeof(info->detail), "; %d device%s", nr,
		     nr == 1 ? "" : "s");
}
