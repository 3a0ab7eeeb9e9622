/* SPDX-License-Identifier: MIT */
/* Communicators, and what this process keeps about all of them. */
#ifndef ZCOLL_COMM_COMM_H
#define ZCOLL_COMM_COMM_H

#include "node/node.h"

/**
 * struct zcoll_comm
 * @node: its ranks; NULL in a forked child, where it cannot be used
 * @rank: ours
 * @size: ranks
 * @link: in the process's list
 * @lock: guards @registrations
 * @registrations: what zcoll_register() was given
 */
struct zcoll_comm {
	struct zcoll_node *node;
	int rank;
	int size;
	struct list link;
	pthread_mutex_t lock;
	struct list registrations;
};

/* comm.c */
int zcoll_comm_create(const struct zcoll_identity *identity,
		      const struct zcoll_settings *settings, const char *name,
		      struct zcoll_comm **comm);
void zcoll_comm_destroy(struct zcoll_comm *comm);
int zcoll_comm_register(struct zcoll_comm *comm, const void *ptr, size_t len);
int zcoll_comm_deregister(struct zcoll_comm *comm, const void *ptr);

/* process.c */

/* Must precede anything that a forked child would have to let go of. */
void zcoll_process_init(void);
void zcoll_process_add(struct zcoll_comm *comm);
void zcoll_process_remove(struct zcoll_comm *comm);

#endif /* ZCOLL_COMM_COMM_H */
