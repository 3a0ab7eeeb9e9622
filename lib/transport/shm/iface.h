/* SPDX-License-Identifier: MIT */
/* A mailbox's links to the ranks that share its memory, and to its own rank. */
#ifndef ZCOLL_TRANSPORT_SHM_IFACE_H
#define ZCOLL_TRANSPORT_SHM_IFACE_H

#include "transport/endpoint.h"

struct zcoll_hub;

/* The links to other ranks count in @bytes. */
int zcoll_hub_create(const struct zcoll_p2p_setup *setup, uint64_t *bytes,
		     struct zcoll_hub **hub);
struct zcoll_link *zcoll_hub_link(struct zcoll_hub *hub, int rank);

/* See zcoll_p2p_close(). */
void zcoll_hub_close(struct zcoll_hub *hub);
void zcoll_hub_release(struct zcoll_hub *hub, bool with_arena);

#endif /* ZCOLL_TRANSPORT_SHM_IFACE_H */
