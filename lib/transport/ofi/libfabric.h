/* SPDX-License-Identifier: MIT */
/* libfabric's headers. They define container_of() unless we have done so first. */
#ifndef ZCOLL_TRANSPORT_OFI_LIBFABRIC_H
#define ZCOLL_TRANSPORT_OFI_LIBFABRIC_H

#include "base/util.h"

/* clang-format off */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
/* clang-format on */

#endif /* ZCOLL_TRANSPORT_OFI_LIBFABRIC_H */
