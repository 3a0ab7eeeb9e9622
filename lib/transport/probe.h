/* SPDX-License-Identifier: MIT */
/* Helpers for a transport's probe operation, which "zcoll info" prints. */
#ifndef ZCOLL_TRANSPORT_PROBE_H
#define ZCOLL_TRANSPORT_PROBE_H

#include <zcoll/zcoll.h>

/* Fills in @info. The path counts as usable if @remedy is empty. */
void zcoll_probe_report(struct zcoll_path_info *info, const char *detail,
			const char *remedy);

/* The remedy for @err from opening the module's device. */
const char *zcoll_probe_module_remedy(int err);

#endif /* ZCOLL_TRANSPORT_PROBE_H */
