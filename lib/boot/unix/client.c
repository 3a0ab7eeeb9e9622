// SPDX-License-Identifier: MIT
/* The Unix bootstrap on the ranks other than 0. */
#include <unistd.h>

#include "boot/unix/wire.h"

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

	/* We may be the TCP bootstrap's server or a proxy, and must go on polling it. */
	while ((len = zcoll_socket_receive(sock, &reply, sizeof(reply), &fds,
					   next_check(bootstrap))) ==
		       -ETIMEDOUT &&
	       awake_ns() < bootstrap->deadline) {
		if (zcoll_job_uses_tcp(bootstrap->identity)) {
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

int zcoll_unix_client_run(struct zcoll_unix_bootstrap *bootstrap)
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
