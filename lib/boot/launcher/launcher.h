/* SPDX-License-Identifier: MIT */
/* Who this process is, according to whatever started it. */
#ifndef ZCOLL_BOOT_LAUNCHER_LAUNCHER_H
#define ZCOLL_BOOT_LAUNCHER_LAUNCHER_H

#include "base/util.h"

#define ZCOLL_MAX_LOCAL_RANKS 1024
#define ZCOLL_MAX_RANKS 16384

enum zcoll_extent_of_job {
	ZCOLL_ONE_NODE,
	ZCOLL_ANY_NODES,
	ZCOLL_MANY_NODES
};

/**
 * struct zcoll_identity
 * @rank: from 0
 * @size: ranks in the job
 * @job: the same for all of them; a socket's path if it starts with a slash
 * @extent: what is known of where they are; what follows is for a TCP meeting
 * @hosts: we host it
 * @hosts_at: else where it may be: names or addresses, with commas between
 * @port: its port
 * @secret: the same for all ranks
 * @secret_is_id: the host is the creator of a root id, not rank 0
 * @mark: the same for all ranks, or two jobs have met; see mark_of()
 * @launched_apart: the job spans nodes, and its launcher provides the root
 * @courier: if set, it has yet to bring that root
 * @elsewhere: asked, if set, while we wait at the Unix socket: true ends that
 *             meeting with -EREMOTE
 * @elsewhere_arg: for it
 */
struct zcoll_identity {
	int rank;
	int size;
	char job[512];
	enum zcoll_extent_of_job extent;
	bool hosts;
	char hosts_at[256];
	uint16_t port;
	uint64_t secret;
	bool secret_is_id;
	uint32_t mark;
	bool launched_apart;
	const struct zcoll_pmi_ops *courier;
	bool (*elsewhere)(void *arg);
	void *elsewhere_arg;
};

/* Whether another job may have been given the same root. */
static inline bool zcoll_root_is_public(const struct zcoll_identity *identity)
{
	return identity->port && !identity->secret_is_id;
}

static inline bool
zcoll_unix_bootstraps_elsewhere(const struct zcoll_identity *identity)
{
	return identity->elsewhere &&
	       identity->elsewhere(identity->elsewhere_arg);
}

/* Refuses a size that the extent does not allow. @what is where it came from. */
int zcoll_identity_check_size(struct zcoll_identity *identity,
			      const char *what);

int zcoll_identity_from_launcher(struct zcoll_identity *identity);

/* Only the rank and size, so for any job, on any number of nodes. */
int zcoll_launcher_place(int *rank, int *size);

/*
 * A digest of how a launcher has started this process, or one that it descends
 * from. It changes when a launcher starts a new job, and not when a program sets a
 * rank and a size for itself.
 */
uint64_t zcoll_launcher_digest(void);

/* A rank and a size from two variables, which must both be set. */
int zcoll_getenv_place(const char *rank_name, const char *size_name, int *rank,
		       int *size);

#endif /* ZCOLL_BOOT_LAUNCHER_LAUNCHER_H */
