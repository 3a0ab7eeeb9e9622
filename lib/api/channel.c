// SPDX-License-Identifier: MIT
/* Entry points: transfer channels. */
#include <stdlib.h>

#include <zcoll/channel.h>

#include "api/check.h"
#include "api/message.h"
#include "boot/id.h"

/* The ranks of @comm are the values of enum zcoll_role. */
struct zcoll_channel {
	struct zcoll_comm *comm;
};

static const char *const role_names[] = {
	[ZCOLL_SENDER] = "sender",
	[ZCOLL_RECEIVER] = "receiver",
};

/*
 * The first end to arrive on the id's node is rank 0, whatever its role. If the
 * role were the rank, two receivers would never connect, and could only time
 * out.
 */
static int run_bootstrap(const struct zcoll_id *id, struct zcoll_init_opts opts,
			 struct zcoll_comm **bootstrap)
{
	int err;

	opts.size = sizeof(opts);
	opts.id = id;
	opts.nr_ranks = 2;
	opts.rank = !zcoll_id_is_local(id);
	err = zcoll_init(bootstrap, &opts);
	if (err != -EADDRINUSE)
		return err;
	opts.rank = 1;
	return zcoll_init(bootstrap, &opts);
}

static int take_roles(struct zcoll_comm *bootstrap, enum zcoll_role role,
		      const char *name, struct zcoll_comm **comm)
{
	int32_t own = role, roles[2];
	int err = zcoll_allgather(bootstrap, &own, roles, 1, ZCOLL_I32, NULL);

	if (err)
		return err;
	if (roles[0] == roles[1])
		return zcoll_error(-EPROTO, "both ends are %ss",
				   role_names[role]);
	return zcoll_split(bootstrap, 0, own, comm,
			   ZCOLL_INIT_OPTS(.name = name));
}

static int connect_ends(const struct zcoll_id *id, enum zcoll_role role,
			const struct zcoll_init_opts *opts,
			struct zcoll_comm **comm)
{
	struct zcoll_comm *bootstrap;
	int err = run_bootstrap(id, *opts, &bootstrap) ?:
			  take_roles(bootstrap, role, opts->name, comm);

	if (err == -ETIMEDOUT)
		zcoll_set_error("no %s came: %s", role_names[!role],
				zcoll_last_error());
	if (err)
		zcoll_set_error("channel_open: %s", zcoll_last_error());
	zcoll_destroy(bootstrap);
	return err;
}

int zcoll_channel_open(struct zcoll_channel **result, const struct zcoll_id *id,
		       enum zcoll_role role, const struct zcoll_init_opts *user)
{
	static const char op[] = "channel_open";
	struct zcoll_channel *channel;
	struct zcoll_init_opts opts;
	int err = zcoll_check_result(op, result);

	if (!err)
		err = zcoll_check_pointer(op, "the id", id) ?:
			      zcoll_copy_in(op, &opts, sizeof(opts), user);
	if (err)
		return err;
	if ((unsigned int)role > ZCOLL_RECEIVER)
		return zcoll_error(-EINVAL, "%s: %d is not a role", op, role);
	if (opts.id || opts.allgather || opts.rank || opts.nr_ranks)
		return zcoll_error(
			-EINVAL,
			"%s: the options may hold only a timeout, paths and a name",
			op);

	channel = calloc(1, sizeof(*channel));
	if (!channel)
		return zcoll_no_memory();
	err = connect_ends(id, role, &opts, &channel->comm);
	if (err)
		free(channel);
	else
		*result = channel;
	return err;
}

static int check_channel(const char *op, const struct zcoll_channel *channel)
{
	return zcoll_check_pointer(op, "the channel", channel) ?:
		       zcoll_check_comm(op, channel->comm);
}

static int transfer(const char *op, struct zcoll_channel *channel,
		    enum zcoll_role role, const struct zcoll_span *blobs,
		    size_t nr, const struct zcoll_opts *opts)
{
	const struct zcoll_message message = {
		.direction = role == ZCOLL_SENDER ? ZCOLL_SEND :
						    ZCOLL_RECV_EXACT,
		.peer = !role,
		.type = ZCOLL_U8,
		.spans = blobs,
		.nr_spans = nr,
	};
	int err = check_channel(op, channel);

	if (err)
		return err;
	if (channel->comm->rank != (int)role)
		return zcoll_error(-EINVAL, "%s: this end is the %s", op,
				   role_names[!role]);
	return zcoll_exchange(op, channel->comm, &message, 1, opts);
}

int zcoll_channel_send(struct zcoll_channel *channel,
		       const struct zcoll_span *blobs, size_t nr,
		       const struct zcoll_opts *opts)
{
	return transfer("channel_send", channel, ZCOLL_SENDER, blobs, nr, opts);
}

int zcoll_channel_recv(struct zcoll_channel *channel,
		       const struct zcoll_span *blobs, size_t nr,
		       const struct zcoll_opts *opts)
{
	return transfer("channel_recv", channel, ZCOLL_RECEIVER, blobs, nr,
			opts);
}

int zcoll_channel_warm_up(struct zcoll_channel *channel,
			  const struct zcoll_opts *opts)
{
	return check_channel("channel_warm_up", channel) ?:
		       zcoll_warm_up(channel->comm, opts);
}

int zcoll_channel_register(struct zcoll_channel *channel, const void *ptr,
			   size_t bytes)
{
	return check_channel("channel_register", channel) ?:
		       zcoll_register(channel->comm, ptr, bytes);
}

int zcoll_channel_deregister(struct zcoll_channel *channel, const void *ptr)
{
	return check_channel("channel_deregister", channel) ?:
		       zcoll_deregister(channel->comm, ptr);
}

int zcoll_channel_async_error(struct zcoll_channel *channel)
{
	return check_channel("channel_async_error", channel) ?:
		       zcoll_async_error(channel->comm);
}

int zcoll_channel_get_stats(const struct zcoll_channel *channel,
			    struct zcoll_stats *stats)
{
	return check_channel("channel_get_stats", channel) ?:
		       zcoll_get_stats(channel->comm, stats);
}

int zcoll_channel_abort(struct zcoll_channel *channel)
{
	return check_channel("channel_abort", channel) ?:
		       zcoll_abort(channel->comm);
}

int zcoll_channel_shutdown(struct zcoll_channel *channel,
			   const struct zcoll_opts *opts)
{
	return check_channel("channel_shutdown", channel) ?:
		       zcoll_shutdown(channel->comm, opts);
}

int zcoll_channel_destroy(struct zcoll_channel *channel)
{
	int err = channel ? zcoll_destroy(channel->comm) : 0;

	if (!err)
		free(channel);
	return err;
}
