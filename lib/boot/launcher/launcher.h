/* SPDX-License-Identifier: MIT */
/* This process's identity in its job, as its launcher describes it. */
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
 * struct zcoll_identity - a process's place in its job, and how to bootstrap
 * @rank: from 0
 * @size: ranks in the job
 * @job: the job's name, the same on all ranks; a socket's path if it starts
 *       with a slash
 * @extent: whether the job is known to be on one node or on several. The fields
 *          that follow are for the TCP bootstrap.
 * @local_size: how many of several nodes' ranks the launcher says are here, or 0.
 *              Only a hint: it may have put them in several containers.
 * @is_server: this process is its server
 * @server_names: the server's host names or addresses, separated by commas
 * @port: the server's port
 * @secret: the same for all ranks
 * @secret_is_id: the server is the creator of a root id, and not rank 0
 * @fingerprint: differs if two jobs have the same root; see fingerprint_of()
 * @root_from_launcher: the job spans nodes, and its launcher provides the root
 * @pmi: if set, the root has yet to be fetched through this client
 * @uses_tcp: if set, polled during the Unix bootstrap, which fails with
 *            -EREMOTE once it returns true
 * @uses_tcp_arg: passed to @uses_tcp
 */
struct zcoll_identity {
	int rank;
	int size;
	char job[512];
	enum zcoll_extent_of_job extent;
	int local_size;
	bool is_server;
	char server_names[256];
	uint16_t port;
	uint64_t secret;
	bool secret_is_id;
	uint32_t fingerprint;
	bool root_from_launcher;
	const struct zcoll_pmi_ops *pmi;
	bool (*uses_tcp)(void *arg);
	void *uses_tcp_arg;
};

/* Whether another job may have been given the same root. */
static inline bool zcoll_root_is_public(const struct zcoll_identity *identity)
{
	return identity->port && !identity->secret_is_id;
}

static inline bool zcoll_job_uses_tcp(const struct zcoll_identity *identity)
{
	return identity->uses_tcp && identity->uses_tcp(identity->uses_tcp_arg);
}

/* Refuses a size that the extent does not allow. @what is where it came from. */
int zcoll_identity_check_size(struct zcoll_identity *identity,
			      const char *what);

int zcoll_identity_from_launcher(struct zcoll_identity *identity);

/*
 * Reads only the rank and size, so it works for a job on any number of nodes.
 */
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
