/* SPDX-License-Identifier: MIT */
/* The messages of the Unix bootstrap, and what its server and clients share. */
#ifndef ZCOLL_BOOT_UNIX_WIRE_H
#define ZCOLL_BOOT_UNIX_WIRE_H

#include <string.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "base/error.h"
#include "boot/socket.h"
#include "boot/unix_bootstrap.h"

#define MAGIC 0x6c6f637aU
#define SHM_ADDRS_PER_REPLY (ZCOLL_MAX_FDS - 1)
/* How often a waiting rank checks whether the job needs the TCP bootstrap. */
#define TCP_CHECK_NS (20 * NSEC_PER_MSEC)
/*
 * A client sends one of these bytes to switch to TCP, or to acknowledge a
 * reply.
 */
#define USE_TCP "E"
#define ACK "A"

/* The first four fields are the same in every version. */
struct hello {
	uint32_t magic;
	uint32_t version;
	int32_t rank;
	int32_t size;
	struct zcoll_shm_addr shm_addr;
	uint32_t fingerprint;
	uint32_t paths;
};

/*
 * A reply's descriptors are the arenas of @shm_addrs, except the receiver's
 * own, and then the domain if @domain_id is set. @error and @text are the same
 * in every version. The receiver acknowledges each reply with ACK, and attaches
 * its arena if the reply had no addresses. Any other byte says that it has
 * timed out.
 */
struct reply {
	int32_t error;
	uint32_t nr_shm_addrs;
	char text[ZCOLL_MESSAGE_SIZE];
	uint64_t domain_id;
	struct zcoll_shm_addr shm_addrs[SHM_ADDRS_PER_REPLY];
};

static inline int lost(int err, int rank)
{
	if (err == -ECONNRESET)
		return zcoll_error(err, "rank %d died during init", rank);
	if (err == -ETIMEDOUT)
		return zcoll_error(err, "timed out waiting for rank %d", rank);
	return zcoll_error(err, "cannot talk to rank %d: %s%s", rank,
			   strerror(-err),
			   err == -EMFILE ? "; raise ulimit -n" : "");
}

/* The deadline, or sooner if the TCP bootstrap must be polled too. */
static inline uint64_t next_check(const struct zcoll_unix_bootstrap *bootstrap)
{
	if (!bootstrap->identity->uses_tcp)
		return bootstrap->deadline;
	return min_size(bootstrap->deadline, awake_ns() + TCP_CHECK_NS);
}

static inline struct hello
hello_of(const struct zcoll_unix_bootstrap *bootstrap)
{
	const struct zcoll_identity *identity = bootstrap->identity;

	return (struct hello){
		.magic = MAGIC,
		.version = ZCOLL_PROTOCOL_VERSION,
		.rank = identity->rank,
		.size = identity->size,
		.shm_addr = bootstrap->shm_addrs[identity->rank],
		.fingerprint = identity->fingerprint,
		.paths = bootstrap->paths,
	};
}

static inline int add_peer(const struct zcoll_unix_bootstrap *bootstrap,
			   int rank, int fd)
{
	return bootstrap->add_peer(bootstrap->arg, rank,
				   &bootstrap->shm_addrs[rank], fd);
}

/* The whole of a client's part. */
int zcoll_unix_client_run(struct zcoll_unix_bootstrap *bootstrap);

#endif /* ZCOLL_BOOT_UNIX_WIRE_H */
