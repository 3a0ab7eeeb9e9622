/* SPDX-License-Identifier: MIT */
/* Two processes that share only a root id. Rank 0 sends, rank 1 receives. */
#ifndef SELFTESTS_HARNESS_COLL_ENDS_H
#define SELFTESTS_HARNESS_COLL_ENDS_H

#include <zcoll/channel.h>

#include "../job.h"

#define ENDS(...) (&(struct job){ .size = 2, .no_init = true, __VA_ARGS__ })

/* Both call it, and get an id that rank @creator has made. */
struct zcoll_id share_id(struct rank *r, int creator);

struct zcoll_channel *open_end(struct rank *r);

/* Sends or receives, as this end's role is. */
int transfer(const struct rank *r, struct zcoll_channel *channel,
	     const struct zcoll_span *blobs, size_t nr,
	     const struct zcoll_opts *opts);

/* Shuts down and destroys. */
void close_end(struct zcoll_channel *channel);

#endif /* SELFTESTS_HARNESS_COLL_ENDS_H */
