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

#endif /* ZCOLL_BOOT_MEET_H */
