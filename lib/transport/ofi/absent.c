// SPDX-License-Identifier: MIT
/* Path ofi in a build without libfabric's headers, which takes only this file. */
#include "base/error.h"
#include "transport/ofi/wire.h"
#include "transport/probe.h"
#include "transport/transport.h"

#ifdef ZCOLL_NO_OFI

#define REASON "zcoll was built without libfabric"

static void absent_probe(enum zcoll_path path, struct zcoll_path_info *info)
{
	(void)path;
	zcoll_probe_report(info, REASON,
			   "build zcoll with the headers of libfabric");
}

static int absent_check(unsigned int listed)
{
	if (!(listed & BIT(ZCOLL_PATH_OFI)))
		return 0;
	return zcoll_error(
		-EOPNOTSUPP,
		"ZCOLL_PATHS lists ofi, which cannot be used: " REASON);
}

static int absent_open(unsigned int listed, struct zcoll_record *record,
		       void *addr)
{
	(void)record;
	(void)addr;
	return absent_check(listed);
}

/* A rank of another build may publish an address, but no rank of this one does. */
static bool absent_enabled(const struct zcoll_record *record);

const struct zcoll_transport zcoll_ofi_transport = {
	.name = "ofi",
	.paths = BIT(ZCOLL_PATH_OFI),
	.addr_bytes = sizeof(struct zcoll_ofi_addr),

	.probe = absent_probe,
	.check = absent_check,
	.open = absent_open,
	.enabled = absent_enabled,
};

static bool absent_enabled(const struct zcoll_record *record)
{
	struct zcoll_ofi_addr addr;

	memcpy(&addr, zcoll_transport_addr(&zcoll_ofi_transport, record),
	       sizeof(addr));
	return addr.provider;
}

#endif /* ZCOLL_NO_OFI */
