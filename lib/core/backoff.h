/* SPDX-License-Identifier: MIT */
/* Backoff for a waiting thread: it spins, then yields, and then sleeps. */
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

/* Spins or yields once. Returns false instead when it is time to sleep. */
bool zcoll_backoff_step(struct zcoll_backoff *backoff);

#endif /* ZCOLL_CORE_BACKOFF_H */
