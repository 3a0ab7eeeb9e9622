/* SPDX-License-Identifier: MIT */
/*
 * The launcher's key-value store. A key that is put before MPI_Init reaches the other
 * nodes with the host's own addresses, so it costs no barrier of ours.
 */
#ifndef ZCOLL_MPI_KVS_H
#define ZCOLL_MPI_KVS_H

#include <stdbool.h>

#define KVS_KEY "zcoll.mpi.1"

/**
 * struct kvs - one way to the store
 * @announce: before MPI_Init, puts our key; false if this is not the host's way
 * @has: after MPI_Init, whether that rank of the world has put its key
 * @close: leaves the store to the host; may be NULL
 */
struct kvs {
	bool (*announce)(void);
	bool (*has)(int rank);
	void (*close)(void);
};

extern const struct kvs kvs_pmi, kvs_pmix;

#endif /* ZCOLL_MPI_KVS_H */
