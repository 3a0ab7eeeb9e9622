/* SPDX-License-Identifier: MIT */
/* Whether path ofi is worth trying by itself. The MPI adapter asks this too. */
#ifndef ZCOLL_BOOT_RAILS_FABRIC_H
#define ZCOLL_BOOT_RAILS_FABRIC_H

#include <glob.h>

#include "base/util.h"

static inline bool zcoll_has_file(const char *pattern)
{
	glob_t found;

	if (glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found))
		return false;
	globfree(&found);
	return true;
}

/* Whether this node has a Slingshot, Omni-Path or EFA device. It loads nothing. */
static inline bool zcoll_has_fabric_device(void)
{
	return zcoll_has_file(
		"{/dev/cxi[0-9]*,/dev/hfi1_[0-9]*,/sys/bus/pci/drivers/efa/*:*}");
}

#endif /* ZCOLL_BOOT_RAILS_FABRIC_H */
