/* SPDX-License-Identifier: MIT */
/* The memory of a GPU that is only pretended. Touching it is a fault. */
#ifndef SELFTESTS_MPI_MOCKS_DEVICE_H
#define SELFTESTS_MPI_MOCKS_DEVICE_H

#include <stddef.h>

#define DEVICE_BYTES ((size_t)1 << 20)

/* In device_aware.c. */
char *device_memory(void);

/* Where the host can reach the bytes at @ptr. */
void *device_view(const void *ptr);

#endif /* SELFTESTS_MPI_MOCKS_DEVICE_H */
