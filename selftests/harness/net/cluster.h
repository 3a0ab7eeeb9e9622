/* SPDX-License-Identifier: MIT */
/*
 * Nodes for a test: network namespaces on a bridge, which is in a namespace of
 * its own too. Node n is called "node<n>", and has 10.77.0.<n + 1> and
 * fd77::<n + 1>. It also has a bridge with an address that leads nowhere.
 */
#ifndef SELFTESTS_HARNESS_NET_CLUSTER_H
#define SELFTESTS_HARNESS_NET_CLUSTER_H

#include "../job.h"

#define CLUSTER_NODES 5
#define CLUSTER_MAX_NODES 64
#define CLUSTER_PORT 7700
#define CLUSTER_ROOT "10.77.0.1:7700"

/* Moves the calling test into a new cluster. False where that is forbidden. */
bool cluster_create(void);

/* The same with @nr nodes. The digit of node n is '0' + n, also above 9. */
bool cluster_create_of(int nr);

/*
 * Tells each node the others' hardware addresses on rail 0. Entries that ARP
 * makes count towards one limit for the whole host, by default 1,024.
 */
void cluster_fix_neighbors(void);

/*
 * Gives the @nodes, as digits, an eth<rail> on a bridge of its own, with
 * 10.<77 + rail>.0.<n + 1> and fd<77 + rail>::<n + 1>. Its other end is
 * port<n><rail>, or port<n> for rail 0.
 */
void cluster_add_rail(int rail, const char *nodes);

/* Runs a shell command on a node; it must succeed. */
void cluster_shell(int node, const char *command);
void cluster_enter(int node);

/*
 * job_start() with rank r on node @layout[r] - '0', and the root on node 0
 * unless the job has one. The layout gives the job's size.
 */
void cluster_start(struct job *job, const char *layout);
int cluster_run(struct job *job, const char *layout);

/* The path between nodes of a job that lists none: tcp, unless TEST_NET_PATH names one. */
enum zcoll_path cluster_path(void);

/* For @before_init: says, as a launcher would, that the job spans nodes. Saves a wait. */
void cluster_say_spread(struct rank *r);

/* For the start of a test. */
#define CLUSTER()                                                           \
	do {                                                                \
		if (!cluster_create())                                      \
			SKIP(return, "network namespaces are not allowed"); \
	} while (0)

#define RUN_ON(layout, ...)                              \
	do {                                             \
		struct job job = { __VA_ARGS__ };        \
                                                         \
		ASSERT_EQ(0, cluster_run(&job, layout)); \
	} while (0)

/* Since path_mark(), this rank has taken at least @bytes over the network. */
#define CHECK_TCP(mark, bytes_) \
	CHECK_GE(path_delta(mark).bytes[cluster_path()], bytes_)

#endif /* SELFTESTS_HARNESS_NET_CLUSTER_H */
