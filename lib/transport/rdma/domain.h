/* SPDX-License-Identifier: MIT */
/*
 * This process on an RDMA fabric. It has at most one connection to each other
 * process on each rail, made on first use and shared by all communicators. What
 * arrives goes to the docks, as if it had come by TCP, which still carries all
 * but packets. The process leaves the fabric when it leaves the network.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_DOMAIN_H
#define ZCOLL_TRANSPORT_RDMA_DOMAIN_H

#include <zcoll/zcoll.h>

#include "boot/tcp_bootstrap.h"
#include "kdev/region.h"

#define ZCOLL_FABRIC_PATHS (BIT(ZCOLL_PATH_RDMA) | BIT(ZCOLL_PATH_VERBS))

/* How many devices @path could use; if none, an error with a message. */
int zcoll_fabric_probe(enum zcoll_path path);

/* Fails, saying why, if ZCOLL_PATHS has @listed one that cannot be used. */
int zcoll_fabric_check(unsigned int listed);

/*
 * Needs an open dock. Joins by the best path that @listed allows, and gives the
 * @port for our contact, or 0. Only a path that was listed can make it fail.
 */
int zcoll_fabric_join(unsigned int listed, uint16_t *port);

/* What ranks on two nodes may use between them. */
static inline bool zcoll_share_fabric(const struct zcoll_record *a,
				      const struct zcoll_record *b)
{
	return a->net_addr.rdma_port && b->net_addr.rdma_port;
}

static inline bool zcoll_allows_tcp(const struct zcoll_record *record)
{
	return !record->paths || (record->paths & BIT(ZCOLL_PATH_TCP));
}

/* The rest needs the process to have joined. */

enum zcoll_path zcoll_fabric_path(void);

/* Keeps a buffer pinned, and returns whether it does. Path verbs never does. */
bool zcoll_fabric_hold(struct zcoll_hold *hold, const void *ptr, size_t len);
void zcoll_fabric_unhold(struct zcoll_hold *hold);

/* Why a connection to "it" has ended with @cause, an errno. */
const char *zcoll_fabric_explain(int cause);

#endif /* ZCOLL_TRANSPORT_RDMA_DOMAIN_H */
