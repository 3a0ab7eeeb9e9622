/* SPDX-License-Identifier: MIT */
/*
 * The launcher's key-value store. A key that is put before MPI_Init reaches the other
 * nodes with the host's own addresses, so it costs no barrier of ours.
 */
#ifndef ZCOLL_MPI_SETUP_KVS_H
#define ZCOLL_MPI_SETUP_KVS_H

#include <stdbool.h>

#define KVS_KEY "zcoll.mpi.1"

/**
 * struct kvs - one protocol for the store
 * @announce: before MPI_Init, puts our key if it can; NULL in a build that
 *            cannot
 * @announced: after MPI_Init, whether it has been put
 * @has: then, whether that rank of the world has put its key
 */
struct kvs {
	void (*announce)(void);
	bool (*announced)(void);
	bool (*has)(int rank);
};

extern const struct kvs kvs_pmi, kvs_pmix;

#endif /* ZCOLL_MPI_SETUP_KVS_H */
