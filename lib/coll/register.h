/* SPDX-License-Identifier: MIT */
/*
 * Buffers that stay pinned for a communicator. @owner is the persistent request
 * that a registration belongs to, or NULL for one that the caller made.
 */
#ifndef ZCOLL_COLL_REGISTER_H
#define ZCOLL_COLL_REGISTER_H

#include "core/comm.h"

int zcoll_comm_register(struct zcoll_comm *comm, const void *owner,
			const void *ptr, size_t len);
int zcoll_comm_deregister(struct zcoll_comm *comm, const void *ptr);
void zcoll_comm_deregister_owner(struct zcoll_comm *comm, const void *owner);
void zcoll_comm_deregister_all(struct zcoll_comm *comm);

#endif /* ZCOLL_COLL_REGISTER_H */
