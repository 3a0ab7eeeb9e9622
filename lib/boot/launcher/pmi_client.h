/* SPDX-License-Identifier: MIT */
/* Getting a root id from rank 0 to the others, by way of their launcher. */
#ifndef ZCOLL_BOOT_LAUNCHER_PMI_CLIENT_H
#define ZCOLL_BOOT_LAUNCHER_PMI_CLIENT_H

#include <zcoll/zcoll.h>

#include "boot/launcher/launcher.h"

#define ZCOLL_PMI_KEY "zcoll-root"

/**
 * struct zcoll_pmi_ops
 * @name: for messages
 * @greet: if not NULL, connects to the launcher. It waits for no other rank, and
 *         may change the environment.
 * @carry: sends rank 0's @id, and fills it in on the others.
 *
 * Each runs once in a process, on a thread of its own, and may block for ever.
 */
struct zcoll_pmi_ops {
	const char *name;
	int (*greet)(void);
	int (*carry)(int rank, struct zcoll_id *id);
};

extern const struct zcoll_pmi_ops zcoll_pmi_client;
extern const struct zcoll_pmi_ops zcoll_pmix_client;

/* Whether MPI_Initialized() or MPI_Finalized(), if they are there, says yes. */
bool zcoll_mpi_says(const char *question);

/* Loads libpmix. False if that fails, or the build had no header for it. */
bool zcoll_pmix_available(void);

/*
 * For an identity with @launched_apart: makes this process the only one that
 * may be that rank, and fills in the root if a courier has to bring it.
 */
int zcoll_pmi_fetch_id(struct zcoll_identity *identity, uint64_t deadline);

#endif /* ZCOLL_BOOT_LAUNCHER_PMI_CLIENT_H */
