/* SPDX-License-Identifier: MIT */
/* Who this process is, according to whatever started it. */
#ifndef ZCOLL_BOOT_LAUNCHER_H
#define ZCOLL_BOOT_LAUNCHER_H

#define ZCOLL_MAX_LOCAL_RANKS 1024

/**
 * struct zcoll_identity
 * @rank: from 0
 * @size: ranks in the job
 * @job: the same for all of them; a socket's path if it starts with a slash
 */
struct zcoll_identity {
	int rank;
	int size;
	char job[512];
};

int zcoll_identity_from_launcher(struct zcoll_identity *identity);

#endif /* ZCOLL_BOOT_LAUNCHER_H */
