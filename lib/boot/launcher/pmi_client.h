/* SPDX-License-Identifier: MIT */
/*
 * The PMI client, which sends a root id from rank 0 to the other ranks through
 * their launcher.
 */
#ifndef ZCOLL_BOOT_LAUNCHER_PMI_CLIENT_H
#define ZCOLL_BOOT_LAUNCHER_PMI_CLIENT_H

#include <zcoll/zcoll.h>

#include "boot/launcher/launcher.h"

#define ZCOLL_PMI_KEY "zcoll-root"

/**
 * struct zcoll_pmi_ops - one protocol for talking to a launcher
 * @name: for messages
 * @init: if not NULL, connects to the launcher. It waits for no other rank, and
 *        may change the environment.
 * @broadcast: sends rank 0's @id, and fills it in on the others.
 *
 * Each runs once in a process, on a thread of its own, and may block for ever.
 */
struct zcoll_pmi_ops {
	const char *name;
	int (*init)(void);
	int (*broadcast)(int rank, struct zcoll_id *id);
};

extern const struct zcoll_pmi_ops zcoll_pmi_client;
extern const struct zcoll_pmi_ops zcoll_pmix_client;

/*
 * Calls @name, such as "PMPI_Finalized", and returns its flag; false if absent.
 */
bool zcoll_mpi_flag(const char *name);

/* Loads libpmix. False if that fails, or the build had no header for it. */
bool zcoll_pmix_available(void);

/*
 * For an identity with @root_from_launcher: makes this process the only one
 * that may be that rank, and fetches the root if @identity->pmi is set.
 */
int zcoll_pmi_fetch_id(struct zcoll_identity *identity, uint64_t deadline);

#endif /* ZCOLL_BOOT_LAUNCHER_PMI_CLIENT_H */
