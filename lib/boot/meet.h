/* SPDX-License-Identifier: MIT */
/*
 * The meeting of a job's ranks at a Unix socket. Each hands rank 0 a card and
 * its arena, and gets everyone's back, with the module's domain if there is
 * one. No socket stays open afterwards.
 */
#ifndef ZCOLL_BOOT_MEET_H
#define ZCOLL_BOOT_MEET_H

#include "base/util.h"
#include "boot/launcher.h"

/* Covers the meetings, the wire and all that ranks share in memory. */
#define ZCOLL_PROTOCOL_VERSION 2

/* Connections that have not said who they are, beyond one for each rank. */
#define ZCOLL_SPARE_CALLERS 16
/* How long a rank whose time is up waits to hear who is missing. */
#define ZCOLL_GRACE_NS (500 * NSEC_PER_MSEC)

/**
 * struct zcoll_card - where to find a rank
 * @process: the id of its arena
 * @block: the address there of its control block
 * @tag: what that block holds while it is in use
 */
struct zcoll_card {
	uint64_t process;
	uint64_t block;
	uint64_t tag;
};

/**
 * struct zcoll_meeting
 * @identity: the caller's
 * @deadline: when to give up
 * @cards: by rank
 * @fds: their arenas, -1 for those of this process
 * @domain_id: names @domain_fd
 * @domain_fd: on ranks but 0, the domain, or -1
 * @socks: by rank; only rank 0 has more than one
 */
struct zcoll_meeting {
	const struct zcoll_identity *identity;
	uint64_t deadline;
	struct zcoll_card *cards;
	int *fds;
	uint64_t domain_id;
	int domain_fd;
	int *socks;
};

/*
 * On rank 0, collects the cards. Elsewhere, waits for all that rank 0 shares.
 * zcoll_meet_close() must follow, whatever the result.
 */
int zcoll_meet_gather(struct zcoll_meeting *meeting,
		      const struct zcoll_identity *identity, uint64_t deadline,
		      const struct zcoll_card *card, int arena_fd);

/* Rank 0 only. The descriptors stay the caller's; @domain_fd may be -1. */
int zcoll_meet_share(struct zcoll_meeting *meeting, int arena_fd,
		     uint64_t domain_id, int domain_fd);

/* Rank 0 passes on @err, with this thread's message, to those who wait. */
void zcoll_meet_close(struct zcoll_meeting *meeting, int err);

/* For the host of any meeting. @taken: @rank is out of range, or has joined. */
int zcoll_meet_check(const struct zcoll_identity *identity, uint32_t version,
		     int size, int rank, uint32_t mark, bool taken);

/* -ETIMEDOUT, naming those for which @joined is false. */
int zcoll_meet_name_missing(const struct zcoll_identity *identity,
			    bool (*joined)(const void *arg, int rank),
			    const void *arg, const char *where);

#endif /* ZCOLL_BOOT_MEET_H */
