/* SPDX-License-Identifier: MIT */
/* How a waiting thread passes the time: spinning, then yielding, then asleep. */
#ifndef ZCOLL_CORE_BACKOFF_H
#define ZCOLL_CORE_BACKOFF_H

#include "base/util.h"

/* @now is awake_ns() as of the last step. */
struct zcoll_backoff {
	uint64_t now;
	uint64_t spin_until;
	uint64_t yield_until;
};

/* @oversubscribed and @throttled are as in &struct zcoll_node. */
void zcoll_backoff_begin(struct zcoll_backoff *backoff, uint64_t now,
			 bool oversubscribed, bool throttled);

/* Passes a moment. Returns false instead once it is time to sleep. */
bool zcoll_backoff_step(struct zcoll_backoff *backoff);

#endif /* ZCOLL_CORE_BACKOFF_H */
