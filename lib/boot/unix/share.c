// SPDX-License-Identifier: MIT
/* The second half of the Unix bootstrap: rank 0 passes the arenas round. */
#include <sys/resource.h>
#include <unistd.h>

#include "boot/unix/wire.h"

/* Arenas are passed in at most this many batches, if those fit a reply. */
#define NR_BATCHES 16
#define SHORTEST_BATCH 4
/*
 * A batch goes to this many ranks at once. Descriptors in flight count against
 * RLIMIT_NOFILE too, and in a large job there are half as many as ranks.
 */
#define WINDOW (NR_BATCHES / 2)
/* A batch may also be as long as RLIMIT_NOFILE divided by this. */
#define LIMIT_DIVISOR 128

static int send_reply(const struct zcoll_unix_bootstrap *bootstrap, int rank,
		      const struct reply *reply, const struct zcoll_fds *fds)
{
	int err = zcoll_socket_send(bootstrap->socks[rank], reply,
				    sizeof(*reply), fds);

	return err ? lost(err, rank) : 0;
}

/* If @arena is not NULL, it is set to the arena that comes with the byte. */
static int await_ack(const struct zcoll_unix_bootstrap *bootstrap, int rank,
		     int *arena)
{
	uint64_t deadline = time_add(max_size(bootstrap->deadline, awake_ns()),
				     ZCOLL_GRACE_NS);
	char byte = 0;

	while (byte != *ACK && byte != *USE_TCP) {
		struct zcoll_fds fds;
		ssize_t len = zcoll_socket_receive(bootstrap->socks[rank],
						   &byte, 1, &fds, deadline);

		if (len < 0)
			return lost((int)len, rank);
		if (arena && fds.nr && byte == *ACK)
			*arena = fds.fd[--fds.nr];
		zcoll_fds_close(&fds);
	}
	return byte == *USE_TCP ? -EREMOTE : 0;
}

/**
 * struct batch - the arenas of consecutive ranks
 * @first: the first rank
 * @nr: number of ranks
 * @arenas: -1 for a rank of this process, for the reason in mem/arena.h
 */
struct batch {
	int first, nr;
	int arenas[SHM_ADDRS_PER_REPLY];
};

/* close_batch() must follow, whatever the result. */
static int fetch_batch(const struct zcoll_unix_bootstrap *bootstrap, int first,
		       int most, struct batch *batch)
{
	static const struct reply no_shm_addrs;
	int err = 0;

	batch->first = first;
	batch->nr = (int)min_size(most, bootstrap->identity->size - first);
	memset(batch->arenas, -1, sizeof(batch->arenas));
	for (int i = !first; !err && i < batch->nr; i++)
		err = send_reply(bootstrap, first + i, &no_shm_addrs, NULL);
	for (int i = !first; !err && i < batch->nr; i++)
		err = await_ack(bootstrap, first + i, &batch->arenas[i]);
	return err;
}

static void close_batch(const struct batch *batch)
{
	for (int i = 0; i < batch->nr; i++)
		if (batch->arenas[i] >= 0)
			close(batch->arenas[i]);
}

static int send_batch(const struct zcoll_unix_bootstrap *bootstrap, int rank,
		      const struct batch *batch, uint64_t domain_id,
		      int domain_fd)
{
	struct reply reply = { .nr_shm_addrs = batch->nr };
	struct zcoll_fds fds = { .nr = 0 };

	for (int i = 0; i < batch->nr; i++) {
		int fd = batch->arenas[i];

		reply.shm_addrs[i] = bootstrap->shm_addrs[batch->first + i];
		if (reply.shm_addrs[i].process !=
		    bootstrap->shm_addrs[rank].process)
			fds.fd[fds.nr++] = fd < 0 ? bootstrap->arena_fd : fd;
	}
	if (domain_fd >= 0 &&
	    batch->first + batch->nr == bootstrap->identity->size) {
		reply.domain_id = domain_id;
		fds.fd[fds.nr++] = domain_fd;
	}
	return send_reply(bootstrap, rank, &reply, &fds);
}

static int share_batch(const struct zcoll_unix_bootstrap *bootstrap,
		       const struct batch *batch, uint64_t domain_id,
		       int domain_fd)
{
	int size = bootstrap->identity->size, err = 0;

	for (int rank = 1; !err && rank < size + WINDOW; rank++) {
		if (rank > WINDOW)
			err = await_ack(bootstrap, rank - WINDOW, NULL);
		if (!err && rank < size)
			err = send_batch(bootstrap, rank, batch, domain_id,
					 domain_fd);
	}
	return err;
}

/*
 * These ranks have all they need, and see any later failure in our control
 * block.
 */
static int keep_batch(struct zcoll_unix_bootstrap *bootstrap,
		      const struct batch *batch)
{
	int err = 0;

	for (int i = !batch->first; !err && i < batch->nr; i++) {
		int rank = batch->first + i;

		zcoll_socket_close(bootstrap->socks[rank]);
		bootstrap->socks[rank] = -1;
		err = add_peer(bootstrap, rank, batch->arenas[i]);
	}
	return err;
}

/* Each batch costs rank 0 two messages a rank, and each arena in it a descriptor. */
static int batch_length(int size)
{
	size_t length = max_size(size / NR_BATCHES, SHORTEST_BATCH);
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files))
		length = max_size(length, files.rlim_cur / LIMIT_DIVISOR);
	return (int)min_size(length, SHM_ADDRS_PER_REPLY);
}

int zcoll_unix_bootstrap_share(struct zcoll_unix_bootstrap *bootstrap,
			       uint64_t domain_id, int domain_fd)
{
	int size = bootstrap->identity->size, err = 0;
	int most = batch_length(size);
	struct batch batch;

	for (int first = 0; !err && first < size; first += most) {
		err = fetch_batch(bootstrap, first, most, &batch) ?:
			      share_batch(bootstrap, &batch, domain_id,
					  domain_fd);
		close_batch(&batch);
	}
	for (int first = 0; !err && first < size; first += most) {
		err = fetch_batch(bootstrap, first, most, &batch) ?:
			      keep_batch(bootstrap, &batch);
		close_batch(&batch);
	}
	return err;
}
