// SPDX-License-Identifier: MIT
/* The server (rank 0) and the clients of the Unix bootstrap. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "base/error.h"
#include "boot/unix_bootstrap.h"
#include "boot/socket.h"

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
/* Arenas are passed in this many batches, unless a batch would be too short. */
#define NR_BATCHES 16
#define SHORTEST_BATCH 4
/*
 * A batch goes to this many ranks at once. Descriptors in flight count against
 * RLIMIT_NOFILE too, and in a large job there are half as many as ranks.
 */
#define WINDOW (NR_BATCHES / 2)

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

/*
 * Rank 0's state. @polls has the listener, the ranks from 1, and then @pending.
 */
struct server {
	struct zcoll_unix_bootstrap *bootstrap;
	struct pollfd *polls;
	struct pollfd *pending;
	int max_pending;
	int next_pending;
	int nr_joined;
};

static int lost(int err, int rank)
{
	if (err == -ECONNRESET)
		return zcoll_error(err, "rank %d died during init", rank);
	if (err == -ETIMEDOUT)
		return zcoll_error(err, "timed out waiting for rank %d", rank);
	return zcoll_error(err, "cannot talk to rank %d: %s%s", rank,
			   strerror(-err),
			   err == -EMFILE ? "; raise ulimit -n" : "");
}

static void send_error(int sock, int err)
{
	struct reply reply = { .error = err };

	snprintf(reply.text, sizeof(reply.text), "%s", zcoll_last_error());
	zcoll_socket_send(sock, &reply, offsetof(struct reply, domain_id),
			  NULL);
}

static bool has_joined(const void *bootstrap, int rank)
{
	return !rank ||
	       ((const struct zcoll_unix_bootstrap *)bootstrap)->socks[rank] >=
		       0;
}

static int name_missing(const struct zcoll_unix_bootstrap *bootstrap)
{
	return zcoll_bootstrap_name_missing(bootstrap->identity, has_joined,
					    bootstrap, " on this node");
}

static int check_hello(const struct zcoll_unix_bootstrap *bootstrap,
		       const struct hello *hello, size_t len)
{
	if (hello->version == ZCOLL_PROTOCOL_VERSION && len != sizeof(*hello))
		return zcoll_error(-EPROTO, "rank %d sent a malformed hello",
				   hello->rank);
	return zcoll_bootstrap_check(
		bootstrap->identity, hello->version, hello->size, hello->rank,
		hello->fingerprint,
		hello->rank < 0 || hello->rank >= bootstrap->identity->size ||
			has_joined(bootstrap, hello->rank));
}

/* The deadline, or sooner if the TCP bootstrap must be polled too. */
static uint64_t next_check(const struct zcoll_unix_bootstrap *bootstrap)
{
	if (!bootstrap->identity->uses_tcp)
		return bootstrap->deadline;
	return min_size(bootstrap->deadline, awake_ns() + TCP_CHECK_NS);
}

/* Admits a pending connection as a rank, or closes one that is not zcoll's. */
static int recv_hello(struct server *server, struct pollfd *conn)
{
	struct zcoll_unix_bootstrap *bootstrap = server->bootstrap;
	struct hello hello = { 0 };
	struct zcoll_fds fds;
	ssize_t len =
		zcoll_socket_receive(conn->fd, &hello, sizeof(hello), &fds, 0);
	int err = 0;

	zcoll_fds_close(&fds);
	if (len == -ETIMEDOUT)
		return 0;
	if (len == -EMFILE)
		err = lost(-EMFILE, hello.rank);
	else if (len < (ssize_t)offsetof(struct hello, shm_addr) ||
		 hello.magic != MAGIC)
		goto refuse;
	else
		err = check_hello(bootstrap, &hello, len);
	if (err) {
		send_error(conn->fd, err);
		goto refuse;
	}
	bootstrap->shm_addrs[hello.rank] = hello.shm_addr;
	bootstrap->paths |= hello.paths;
	bootstrap->socks[hello.rank] = conn->fd;
	server->polls[hello.rank].fd = conn->fd;
	server->nr_joined++;
	conn->fd = -1;
	return 0;

refuse:
	zcoll_poll_close(conn);
	return err;
}

/* Silent connections cannot fill the table: a new one replaces the oldest. */
static int accept_pending(struct server *server)
{
	int sock = zcoll_socket_accept(server->polls[0].fd);
	struct pollfd *conn = &server->pending[server->next_pending];
	pid_t pid;

	if (sock < 0 && (errno == EAGAIN || errno == ECONNABORTED))
		return 0;
	if (sock < 0)
		return zcoll_errno(
			"rank 0 cannot accept a rank (see ulimit -n)");
	if (!zcoll_socket_trusted(sock, &pid)) {
		zcoll_socket_close(sock);
		return 0;
	}
	zcoll_poll_close(conn);
	conn->fd = sock;
	server->next_pending = (server->next_pending + 1) % server->max_pending;
	return recv_hello(server, conn);
}

/* Returns 0 for the byte that a rank sends when it times out. */
static int recv_from_rank(const struct zcoll_unix_bootstrap *bootstrap,
			  int rank)
{
	struct zcoll_fds fds;
	char byte = 0;
	ssize_t len =
		zcoll_socket_receive(bootstrap->socks[rank], &byte, 1, &fds, 0);

	zcoll_fds_close(&fds);
	if (len < 0)
		return lost((int)len, rank);
	return byte == *USE_TCP ? -EREMOTE : 0;
}

static int serve_once(struct server *server)
{
	const struct zcoll_unix_bootstrap *bootstrap = server->bootstrap;
	int size = bootstrap->identity->size;
	int err = 0;

	if (zcoll_job_uses_tcp(bootstrap->identity))
		return -EREMOTE;
	if (awake_ns() >= bootstrap->deadline)
		return name_missing(bootstrap);
	if (zcoll_poll_sparse(server->polls, size + server->max_pending,
			      next_check(bootstrap)) < 0)
		return errno == EINTR ? 0 : zcoll_errno("poll");
	for (int rank = 1; rank < size; rank++)
		if (server->polls[rank].revents)
			return recv_from_rank(bootstrap, rank) ?:
				       name_missing(bootstrap);
	for (int i = 0; !err && i < server->max_pending; i++)
		if (server->pending[i].revents)
			err = recv_hello(server, &server->pending[i]);
	if (!err && server->polls[0].revents)
		err = accept_pending(server);
	return err;
}

/*
 * Sends @err to the clients still queued, which would otherwise report our
 * death.
 */
static void reject_queued(int listener, int err)
{
	int sock;
	pid_t pid;

	shutdown(listener, SHUT_RD);
	while ((sock = zcoll_socket_accept(listener)) >= 0) {
		if (zcoll_socket_trusted(sock, &pid))
			send_error(sock, err);
		zcoll_socket_close(sock);
	}
}

static struct hello hello_of(const struct zcoll_unix_bootstrap *bootstrap)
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

/* The other rank 0 could take our ranks for its own, so it must fail too. */
static void fail_duplicate_server(const struct zcoll_unix_bootstrap *bootstrap)
{
	const struct hello hello = hello_of(bootstrap);

	zcoll_socket_notify(bootstrap->identity->job, &hello, sizeof(hello));
}

static int run_server(struct zcoll_unix_bootstrap *bootstrap)
{
	int size = bootstrap->identity->size;
	struct server server = {
		.bootstrap = bootstrap,
		.max_pending = size + ZCOLL_SPARE_PENDING,
		.nr_joined = 1,
	};
	int listener, err = 0;

	server.polls = calloc(size + server.max_pending, sizeof(*server.polls));
	if (!server.polls)
		return zcoll_no_memory();
	listener = zcoll_socket_listen(bootstrap->identity->job);
	if (listener == -EADDRINUSE &&
	    zcoll_root_is_public(bootstrap->identity))
		fail_duplicate_server(bootstrap);
	if (listener < 0) {
		free(server.polls);
		return listener;
	}
	server.pending = server.polls + size;
	for (int i = 0; i < size + server.max_pending; i++)
		server.polls[i] =
			(struct pollfd){ i ? -1 : listener, POLLIN, 0 };

	while (!err && server.nr_joined < size)
		err = serve_once(&server);

	if (err)
		reject_queued(listener, err);
	/*
	 * Before any reply, so that a rank's next init finds the next server.
	 */
	zcoll_socket_unlisten(bootstrap->identity->job, listener);
	for (int i = 0; i < server.max_pending; i++) {
		if (err && server.pending[i].fd >= 0)
			send_error(server.pending[i].fd, err);
		zcoll_poll_close(&server.pending[i]);
	}
	free(server.polls);
	return err;
}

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

static int add_peer(const struct zcoll_unix_bootstrap *bootstrap, int rank,
		    int fd)
{
	return bootstrap->add_peer(bootstrap->arg, rank,
				   &bootstrap->shm_addrs[rank], fd);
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

int zcoll_unix_bootstrap_share(struct zcoll_unix_bootstrap *bootstrap,
			       uint64_t domain_id, int domain_fd)
{
	int size = bootstrap->identity->size, err = 0;
	int most = (int)min_size(max_size(size / NR_BATCHES, SHORTEST_BATCH),
				 SHM_ADDRS_PER_REPLY);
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

/* A client's progress. @next is the first rank whose shm address it lacks. */
struct client {
	int next;
	bool in_server_process;
	bool done;
};

static bool is_valid_reply(const struct zcoll_unix_bootstrap *bootstrap,
			   const struct reply *reply,
			   const struct zcoll_fds *fds,
			   const struct client *client)
{
	uint64_t self = bootstrap->shm_addrs[bootstrap->identity->rank].process;
	size_t expected = !!reply->domain_id;

	if (reply->nr_shm_addrs > SHM_ADDRS_PER_REPLY ||
	    client->next + (int)reply->nr_shm_addrs >
		    bootstrap->identity->size ||
	    (reply->domain_id && bootstrap->domain_fd >= 0))
		return false;
	for (uint32_t i = 0; i < reply->nr_shm_addrs; i++)
		expected += reply->shm_addrs[i].process != self;
	return fds->nr == expected;
}

/* Takes the domain out of @fds, and leaves the arenas. */
static int take_reply(struct zcoll_unix_bootstrap *bootstrap,
		      const struct reply *reply, struct zcoll_fds *fds,
		      struct client *client)
{
	int ours = bootstrap->identity->rank, err = 0;
	uint64_t self = bootstrap->shm_addrs[ours].process;
	const struct zcoll_fds arena = {
		.fd = { bootstrap->arena_fd },
		.nr = !reply->nr_shm_addrs && !client->in_server_process,
	};
	size_t taken = 0;

	/* First, so that rank 0 can go on to the next. */
	err = zcoll_socket_send(bootstrap->socks[0], ACK, 1, &arena);
	/*
	 * If rank 0 has closed the socket, its reason may be the next message.
	 */
	if (err && err != -ECONNRESET)
		return lost(err, 0);
	client->done = !err && client->next == bootstrap->identity->size;
	if (reply->domain_id) {
		bootstrap->domain_id = reply->domain_id;
		bootstrap->domain_fd = fds->fd[--fds->nr];
	}
	err = 0;
	for (uint32_t i = 0; !err && i < reply->nr_shm_addrs; i++) {
		int rank = client->next++;
		int fd = reply->shm_addrs[i].process == self ? -1 :
							       fds->fd[taken++];

		if (rank == ours)
			continue;
		bootstrap->shm_addrs[rank] = reply->shm_addrs[i];
		err = add_peer(bootstrap, rank, fd);
	}
	return err;
}

static int recv_reply(struct zcoll_unix_bootstrap *bootstrap,
		      struct client *client)
{
	int sock = bootstrap->socks[0];
	struct reply reply = { 0 };
	struct zcoll_fds fds;
	ssize_t len;

	/*
	 * A rank that is the TCP bootstrap's server must poll that one from
	 * here.
	 */
	while ((len = zcoll_socket_receive(sock, &reply, sizeof(reply), &fds,
					   next_check(bootstrap))) ==
		       -ETIMEDOUT &&
	       awake_ns() < bootstrap->deadline) {
		if (bootstrap->identity->is_server &&
		    zcoll_job_uses_tcp(bootstrap->identity)) {
			zcoll_socket_send(sock, USE_TCP, 1, NULL);
			return -EREMOTE;
		}
	}
	if (len == -ETIMEDOUT && !zcoll_socket_send(sock, "", 1, NULL))
		len = zcoll_socket_receive(sock, &reply, sizeof(reply), &fds,
					   awake_ns() + ZCOLL_GRACE_NS);
	if (len < 0)
		return lost((int)len, 0);
	if (!reply.error && len == sizeof(reply) &&
	    is_valid_reply(bootstrap, &reply, &fds, client)) {
		int err = take_reply(bootstrap, &reply, &fds, client);

		zcoll_fds_close(&fds);
		return err;
	}
	zcoll_fds_close(&fds);
	if (reply.error < 0)
		return zcoll_error(reply.error, "%.*s",
				   (int)sizeof(reply.text) - 1, reply.text);
	return zcoll_error(-EPROTO, "what listens at \"%s\" is not zcoll",
			   bootstrap->identity->job);
}

static int run_client(struct zcoll_unix_bootstrap *bootstrap)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	const struct hello hello = hello_of(bootstrap);
	struct client client = { 0 };
	int sock = zcoll_socket_connect(identity, bootstrap->deadline);
	pid_t server_pid = 0;
	int err;

	if (sock < 0)
		return sock;
	bootstrap->socks[0] = sock;
	zcoll_socket_trusted(sock, &server_pid);
	client.in_server_process = server_pid == getpid();
	err = zcoll_socket_send(sock, &hello, sizeof(hello), NULL);
	/* Rank 0 may have sent a reason before it closed the socket. */
	if (err && err != -ECONNRESET)
		return lost(err, 0);
	err = 0;
	while (!err && !client.done)
		err = recv_reply(bootstrap, &client);
	return err;
}

int zcoll_unix_bootstrap_gather(struct zcoll_unix_bootstrap *bootstrap,
				const struct zcoll_shm_addr *shm_addr)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	size_t size = identity->size;

	bootstrap->domain_fd = -1;
	bootstrap->shm_addrs = calloc(size, sizeof(*bootstrap->shm_addrs));
	bootstrap->socks = calloc(size, sizeof(*bootstrap->socks));
	if (bootstrap->socks)
		memset(bootstrap->socks, -1, size * sizeof(*bootstrap->socks));
	if (!bootstrap->shm_addrs || !bootstrap->socks)
		return zcoll_no_memory();
	bootstrap->shm_addrs[identity->rank] = *shm_addr;
	if (size == 1)
		return 0;
	return identity->rank ? run_client(bootstrap) : run_server(bootstrap);
}

void zcoll_unix_bootstrap_close(struct zcoll_unix_bootstrap *bootstrap, int err)
{
	for (int i = 0; bootstrap->socks && i < bootstrap->identity->size;
	     i++) {
		if (bootstrap->socks[i] < 0)
			continue;
		if (err && !bootstrap->identity->rank)
			send_error(bootstrap->socks[i], err);
		zcoll_socket_close(bootstrap->socks[i]);
	}
	if (bootstrap->domain_fd >= 0)
		close(bootstrap->domain_fd);
	free(bootstrap->socks);
	free(bootstrap->shm_addrs);
}
