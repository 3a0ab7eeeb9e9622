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

/* Only the rank and size, so for any job, on any number of nodes. */
int zcoll_launcher_place(int *rank, int *size);

/* A rank and a size from two variables, which must both be set. */
int zcoll_getenv_place(const char *rank_name, const char *size_name, int *rank,
		       int *size);

#endif /* ZCOLL_BOOT_LAUNCHER_H */
