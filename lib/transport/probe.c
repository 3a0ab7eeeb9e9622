// SPDX-License-Identifier: MIT
/* What the probe operations of several transports have in common. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/settings.h"
#include "kdev/domain.h"
#include "transport/probe.h"

void zcoll_probe_report(struct zcoll_path_info *info, const char *detail,
			const char *remedy)
{
	info->usable = !*remedy;
	snprintf(info->detail, sizeof(info->detail), "%s", detail);
	snprintf(info->remedy, sizeof(info->remedy), "%s", remedy);
}

const char *zcoll_probe_module_remedy(int err)
{
	if (!zcoll_module_is_allowed())
		return "unset ZCOLL_MODULE";
	if (err == -EACCES || err == -EPERM)
		return "install the module's udev rule; in a container, allow the device";
	if (err == -EPROTONOSUPPORT)
		return "install the module and the library from the same release";
	if (!access("/sys/module/zcoll", F_OK))
		return "the module is loaded: pass " ZCOLL_DEVICE
		       " into the container";
	return "load the module as root: modprobe zcoll, or make kmod and insmod the file that it names";
}
