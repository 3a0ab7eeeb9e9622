/* SPDX-License-Identifier: MIT */
/* What the settings and the host say of taking calls at all. */
#ifndef ZCOLL_MPI_MODE_H
#define ZCOLL_MPI_MODE_H

#include "mpi/call.h"

/**
 * struct mode - this process's settings
 * @decision: TAKEN, or why all calls pass through; known before MPI starts
 * @trusts_buffers: ZCOLL_MPI=1 has promised that none is on a device
 * @verifies: ZCOLL_MPI_VERIFY
 * @sums_up: ZCOLL_MPI_SUMMARY
 * @off: the call_bit()s that ZCOLL_MPI_COLLECTIVES leaves to the host
 * @timeout_ns: ZCOLL_TIMEOUT; UINT64_MAX for none
 */
struct mode {
	enum decision decision;
	bool trusts_buffers;
	bool verifies;
	bool sums_up;
	uint64_t off;
	uint64_t timeout_ns;
};

const struct mode *mode_of_process(void);

/* Its decision, or what the host says of the whole job once it has started. */
enum decision mode_of_job(void);

#endif /* ZCOLL_MPI_MODE_H */
