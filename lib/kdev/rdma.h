/* SPDX-License-Identifier: MIT */
/* Whether the module can offer RDMA, which takes a second one: zcoll_rdma.ko. */
#ifndef ZCOLL_KDEV_RDMA_H
#define ZCOLL_KDEV_RDMA_H

#include <stdbool.h>

/*
 * The RDMA devices that this process could use through the module. Without @load,
 * zcoll_rdma.ko is not loaded for the answer, which may then be too hopeful. Beyond
 * the errors of zcoll_device_open():
 *
 *   -EOPNOTSUPP  the module was built without RDMA
 *   -ELIBACC     zcoll_rdma.ko is not installed, or does not load
 *   -ENETDOWN    there is no device
 */
int zcoll_device_rdma(bool load);

#endif /* ZCOLL_KDEV_RDMA_H */
