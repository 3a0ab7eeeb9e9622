/* SPDX-License-Identifier: MIT */
/*
 * The process's RDMA domain. It has at most one connection to each other process
 * on each rail, made on first use and shared by all communicators. Packets that
 * arrive go to the net contexts, as if they had come by TCP, and so does
 * the news of failure. The domain closes when networking stops.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_DOMAIN_H
#define ZCOLL_TRANSPORT_RDMA_DOMAIN_H

#include <zcoll/zcoll.h>

#include "boot/tcp_bootstrap.h"
#include "kdev/region.h"

/* Returns how many devices @path could use; if none, an error with a message. */
int zcoll_rdma_domain_probe(enum zcoll_path path);

/* Fails with a message if ZCOLL_PATHS has @listed a path that cannot be used. */
int zcoll_rdma_domain_check(unsigned int listed);

/*
 * Opens the domain on the best path that @listed allows, and sets @port for our
 * network address, or to 0. Needs an open net context. Only a path that was
 * listed can make it fail.
 */
int zcoll_rdma_domain_open(unsigned int listed, uint16_t *port);

/* The rest needs an open domain. */

enum zcoll_path zcoll_rdma_domain_path(void);

/* Keeps a buffer pinned, and returns whether it does. Path verbs never does. */
bool zcoll_rdma_domain_pin(struct zcoll_registration *pin, const void *ptr,
			   size_t len);
void zcoll_rdma_domain_unpin(struct zcoll_registration *pin);

/* Describes the errno @cause with which a connection ended. "It" is the peer. */
const char *zcoll_rdma_strerror(int cause);

#endif /* ZCOLL_TRANSPORT_RDMA_DOMAIN_H */
