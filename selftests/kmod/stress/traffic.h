/* SPDX-License-Identifier: MIT */
/* Two connected ends in one process, which keep an engine and a queue pair busy. */
#ifndef SELFTESTS_KMOD_STRESS_TRAFFIC_H
#define SELFTESTS_KMOD_STRESS_TRAFFIC_H

#include "../../harness/kmod/end.h"
#include "stress.h"

/* The first holds the pattern, and the others are copied, read and sent to. */
#define TRAFFIC_PART (8 * PAGE)
#define TRAFFIC_BYTES (4 * TRAFFIC_PART)

/* @view shows the taker's pinned pages, whatever becomes of its buffer. */
struct traffic {
	struct end giver, taker;
	struct zcoll_cqe key;
	const char *view;
};

/* Ends of TRAFFIC_BYTES, in one domain, not yet connected. */
struct traffic traffic_open(void);
void traffic_close(const struct traffic *traffic);

/* These return the first error of any entry. */
int traffic_connect(struct traffic *traffic);
/* A copy, a read and a message at once. Wrong data ends the process. */
int traffic_round(const struct traffic *traffic);

#endif /* SELFTESTS_KMOD_STRESS_TRAFFIC_H */
