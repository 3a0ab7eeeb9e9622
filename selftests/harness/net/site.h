/* SPDX-License-Identifier: MIT */
/* A job over a cluster of guests. Each runs the test, and forks its own ranks. */
#ifndef SELFTESTS_HARNESS_NET_SITE_H
#define SELFTESTS_HARNESS_NET_SITE_H

#include "../sum.h"

#define SITE_MAX_NODES 3

/**
 * struct site
 * @paths: ZCOLL_PATHS by node; NULL is automatic
 * @ranks_each: 0 means 1
 * @all_rails: otherwise the job keeps to the first
 * @no_init: leave zcoll_init() to @body
 * @before_init: may be NULL
 * @body: its rank and size are those of the whole job, so no job_barrier()
 * @job: this node's share, for job_wait() and the like
 */
struct site {
	const char *paths[SITE_MAX_NODES];
	int ranks_each;
	bool all_rails;
	bool no_init;
	void (*before_init)(struct rank *r);
	void (*body)(struct rank *r);
	struct job job;
};

/* This guest's number, and how many there are. */
extern int site_node, site_nodes;

/* Both wait for the other nodes first. */
void site_start(struct site *site);
int site_run(struct site *site);

/* Gives $VM_CONTROL a word. After "sync" it waits for the other nodes. */
void site_control(const char *word);

/* Runs a shell command, which must succeed. */
void site_shell(const char *command);

/* Bytes that this node has received on @rail. */
uint64_t site_received(int rail);

/* The first path that this rank lists. */
enum zcoll_path site_path(void);

/* Rank 0 sends @data to rank 1, which checks it. Returns that rank's counters. */
struct zcoll_stats site_transfer(struct zcoll_comm *comm, float *data,
				 size_t bytes, unsigned int iter);

#define RUN_SITE(...)                               \
	do {                                        \
		struct site site = { __VA_ARGS__ }; \
                                                    \
		ASSERT_EQ(0, site_run(&site));      \
	} while (0)

#endif /* SELFTESTS_HARNESS_NET_SITE_H */
