/* SPDX-License-Identifier: MIT */
/* The life of communicators, and what this process keeps about all of them. */
#ifndef ZCOLL_COMM_LIFECYCLE_H
#define ZCOLL_COMM_LIFECYCLE_H

#include "core/comm.h"

/* lifecycle.c */

/* Takes over @node and @multinode, which may be NULL, even on failure. */
int zcoll_comm_adopt(struct zcoll_node *node, struct zcoll_multinode *multinode,
		     struct zcoll_comm **comm);
int zcoll_comm_group(struct zcoll_comm *const *members, size_t nr,
		     struct zcoll_comm **comm);
void zcoll_comm_destroy(struct zcoll_comm *comm);
/*
 * Shows a finished communicator to tools and trace sinks. @comm is not a group.
 * @parent is the communicator that it was derived from, or NULL.
 */
void zcoll_comm_publish(struct zcoll_comm *comm,
			const struct zcoll_comm *parent);
void zcoll_comm_rename(struct zcoll_comm *comm, const char *name);

/*
 * Returns the communicator's error. Also checks other ranks for a failure or a
 * death that no call has noticed yet.
 */
int zcoll_comm_async_error(struct zcoll_comm *comm);

int zcoll_comm_warm_up(struct zcoll_comm *comm,
		       const struct zcoll_op_options *options);
int zcoll_comm_shutdown(struct zcoll_comm *comm,
			const struct zcoll_op_options *options);

/* derive.c: @settings and @name are for the new communicator. */

struct zcoll_derive_args {
	bool shrink;
	int color;
	int key;
	struct zcoll_settings settings;
	const char *name;
};

int zcoll_comm_derive(struct zcoll_comm *comm,
		      const struct zcoll_derive_args *args,
		      struct zcoll_comm **result);

/*
 * Collective. Makes a group of @nr members, from @first and copies of it. The
 * caller keeps its handle to @first.
 */
int zcoll_comm_copy_to_group(struct zcoll_comm *first, size_t nr,
			     const struct zcoll_settings *settings,
			     const char *name, struct zcoll_comm **result);

/* process.c */

/*
 * Installs the fork handlers. Must precede the creation of anything that a
 * forked child would have to release.
 */
void zcoll_process_init(void);
void zcoll_process_add(struct zcoll_comm *comm);

/* See zcoll_set_identity(). */
int zcoll_process_identify(const struct zcoll_job_place *place);

/*
 * Adds a communicator to the flight recorder. It has been added to the process,
 * and its @trace is set.
 */
void zcoll_process_list(struct zcoll_comm *comm);
void zcoll_process_remove(struct zcoll_comm *comm);

#endif /* ZCOLL_COMM_LIFECYCLE_H */
