/* SPDX-License-Identifier: MIT */
/* The choice of a libfabric provider, and of one of its devices. */
#ifndef ZCOLL_TRANSPORT_OFI_PROVIDER_H
#define ZCOLL_TRANSPORT_OFI_PROVIDER_H

#include <zcoll/zcoll.h>

#include "transport/ofi/load.h"

/* A native provider drives a fabric that the other paths do not. */
bool zcoll_ofi_is_native(const struct fi_info *info);

/* Whether a device moves the data, so that registering memory pins it. */
bool zcoll_ofi_is_offloaded(const struct fi_info *info);

/* The caller frees @info. Returns -ELIBACC or -ENODEV, with a message. */
int zcoll_ofi_choose(bool native_only, struct fi_info **info);

void zcoll_ofi_probe(enum zcoll_path path, struct zcoll_path_info *info);

#endif /* ZCOLL_TRANSPORT_OFI_PROVIDER_H */
