/* SPDX-License-Identifier: MIT */
/*
 * The Unix bootstrap, among the ranks of a node. Each sends rank 0 its shm
 * address and its arena, and gets everyone's back, with the module's domain if
 * there is one. No socket stays open afterwards.
 *
 * No process holds much more than one descriptor for each peer. Rank 0 has a
 * socket for each, so it fetches the arenas a few at a time, passes them on and
 * closes them. At the end it fetches each once more, to keep in place of that
 * rank's socket.
 */
#ifndef ZCOLL_BOOT_UNIX_BOOTSTRAP_H
#define ZCOLL_BOOT_UNIX_BOOTSTRAP_H

#include "boot/bootstrap.h"

/**
 * struct zcoll_shm_addr - where to find a rank
 * @process: the id of its arena
 * @block: the address there of its control block
 * @tag: what that block holds while it is in use
 */
struct zcoll_shm_addr {
	uint64_t process;
	uint64_t block;
	uint64_t tag;
};

/**
 * struct zcoll_unix_bootstrap - the caller fills in the fields down to @paths
 * @identity: the caller's
 * @deadline: when to give up
 * @arena_fd: the caller's arena
 * @add_peer: is called for each other rank. @fd is its arena, or -1 if it is of
 *            this process, and is closed afterwards.
 * @arg: passed to @add_peer
 * @paths: bits that the caller wants rank 0 to see; there, those of all ranks
 * @shm_addrs: by rank
 * @domain_id: names @domain_fd
 * @domain_fd: on ranks but 0, the domain, or -1
 * @socks: by rank; only rank 0 has more than one
 */
struct zcoll_unix_bootstrap {
	const struct zcoll_identity *identity;
	uint64_t deadline;
	int arena_fd;
	int (*add_peer)(void *arg, int rank,
			const struct zcoll_shm_addr *shm_addr, int fd);
	void *arg;
	uint32_t paths;

	struct zcoll_shm_addr *shm_addrs;
	uint64_t domain_id;
	int domain_fd;
	int *socks;
};

/*
 * On rank 0, collects the shm addresses. Elsewhere, adds the peers as rank 0
 * shares them. zcoll_unix_bootstrap_close() must follow, whatever the result.
 */
int zcoll_unix_bootstrap_gather(struct zcoll_unix_bootstrap *bootstrap,
				const struct zcoll_shm_addr *shm_addr);

/* Rank 0 only; adds its peers. @domain_fd stays the caller's, and may be -1. */
int zcoll_unix_bootstrap_share(struct zcoll_unix_bootstrap *bootstrap,
			       uint64_t domain_id, int domain_fd);

/* Rank 0 passes on @err, with this thread's message, to those who wait. */
void zcoll_unix_bootstrap_close(struct zcoll_unix_bootstrap *bootstrap,
				int err);

#endif /* ZCOLL_BOOT_UNIX_BOOTSTRAP_H */
