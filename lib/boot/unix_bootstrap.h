/* SPDX-License-Identifier: MIT */
/*
 * The meeting of a job's ranks at a Unix socket. Each hands rank 0 a card and
 * its arena, and gets everyone's back, with the module's domain if there is
 * one. No socket stays open afterwards.
 *
 * Nobody holds much more than one descriptor for each peer. Rank 0 has a socket for
 * each, so it fetches the arenas a few at a time, passes them on and closes them.
 * At the end it fetches each once more, to keep in place of that rank's socket.
 */
#ifndef ZCOLL_BOOT_UNIX_BOOTSTRAP_H
#define ZCOLL_BOOT_UNIX_BOOTSTRAP_H

#include "base/util.h"
#include "boot/launcher/launcher.h"

/* Covers the meetings, the wire and all that ranks share in memory. */
#define ZCOLL_PROTOCOL_VERSION 2

/* Connections that have not said who they are, beyond one for each rank. */
#define ZCOLL_SPARE_CALLERS 16
/* How long a rank whose time is up waits to hear who is missing. */
#define ZCOLL_GRACE_NS (500 * NSEC_PER_MSEC)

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
 * @arg: for it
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
 * On rank 0, collects the cards. Elsewhere, adds the peers as rank 0 shares them.
 * zcoll_unix_bootstrap_close() must follow, whatever the result.
 */
int zcoll_unix_bootstrap_gather(struct zcoll_unix_bootstrap *meeting,
				const struct zcoll_shm_addr *shm_addr);

/* Rank 0 only; adds its peers. @domain_fd stays the caller's, and may be -1. */
int zcoll_unix_bootstrap_share(struct zcoll_unix_bootstrap *meeting,
			       uint64_t domain_id, int domain_fd);

/* Rank 0 passes on @err, with this thread's message, to those who wait. */
void zcoll_unix_bootstrap_close(struct zcoll_unix_bootstrap *meeting, int err);

/* For the host of any meeting. @taken: @rank is out of range, or has joined. */
int zcoll_unix_bootstrap_check(const struct zcoll_identity *identity,
			       uint32_t version, int size, int rank,
			       uint32_t mark, bool taken);

/* -ETIMEDOUT, naming those for which @joined is false. */
int zcoll_unix_bootstrap_name_missing(const struct zcoll_identity *identity,
				      bool (*joined)(const void *arg, int rank),
				      const void *arg, const char *where);

#endif /* ZCOLL_BOOT_UNIX_BOOTSTRAP_H */
