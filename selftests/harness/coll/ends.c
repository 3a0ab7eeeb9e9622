// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "ends.h"

struct zcoll_id share_id(struct rank *r, int creator)
{
	struct zcoll_id id, *shared = r->shared;

	CHECK_OK(unsetenv("ZCOLL_RANK"));
	CHECK_OK(unsetenv("ZCOLL_SIZE"));
	CHECK_OK(unsetenv("ZCOLL_ROOT"));
	if (r->rank == creator)
		CHECK_OK(zcoll_id_create(shared));
	job_barrier(r);
	id = *shared;
	job_barrier(r);
	return id;
}

struct zcoll_channel *open_end(struct rank *r)
{
	struct zcoll_id id = share_id(r, 0);
	struct zcoll_channel *channel;

	CHECK_OK(zcoll_channel_open(
		&channel, &id, r->rank ? ZCOLL_RECEIVER : ZCOLL_SENDER, NULL));
	return channel;
}

int transfer(const struct rank *r, struct zcoll_channel *channel,
	     const struct zcoll_span *blobs, size_t nr,
	     const struct zcoll_opts *opts)
{
	return r->rank ? zcoll_channel_recv(channel, blobs, nr, opts) :
			 zcoll_channel_send(channel, blobs, nr, opts);
}

void close_end(struct zcoll_channel *channel)
{
	CHECK_OK(zcoll_channel_shutdown(channel, NULL));
	CHECK_OK(zcoll_channel_destroy(channel));
}
