/* SPDX-License-Identifier: MIT */
/* Growing a communicator: the side of its members, and that of the newcomers. */
#ifndef ZCOLL_COMM_GROW_H
#define ZCOLL_COMM_GROW_H

#include "boot/id.h"
#include "core/comm.h"

/* @id may be NULL. All the rest describes the new communicator. */
struct zcoll_grow_args {
	const struct zcoll_id *id;
	int rank;
	int size;
	struct zcoll_settings settings;
	const char *name;
};

struct zcoll_heritage zcoll_comm_heritage(const struct zcoll_comm *comm);

/* Collective over the members of @comm, and the newcomers. */
int zcoll_comm_grow(struct zcoll_comm *comm, const struct zcoll_grow_args *args,
		    struct zcoll_comm **result);

/* A newcomer's side. @settings have been taken from @heritage already. */
int zcoll_comm_join(const struct zcoll_identity *identity,
		    const struct zcoll_heritage *heritage,
		    const struct zcoll_settings *settings, const char *name,
		    struct zcoll_comm **result);

#endif /* ZCOLL_COMM_GROW_H */
