// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../host.h"
#include "../coll/reference.h"
#include "cluster.h"

static int namespaces[CLUSTER_NODES];
static int node_of[JOB_MAX_RANKS];
static void (*own_before_init)(struct rank *r);

static int new_namespace(void)
{
	return unshare(CLONE_NEWNET) ? -1 : open("/proc/self/ns/net", O_RDONLY);
}

/* With @node -1, on the bridge's side. */
void cluster_shell(int node, const char *command)
{
	pid_t child = fork();
	int status = -1;

	if (!child) {
		if (node >= 0)
			cluster_enter(node);
		setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", 1);
		execl("/bin/sh", "sh", "-ec", command, NULL);
		_exit(127);
	}
	waitpid(child, &status, 0);
	if (status)
		FAIL_RANK("failed: %s", command);
}

static void plug_in(int node, int rail)
{
	char command[512];

	snprintf(
		command, sizeof(command),
		"ip link add port%d%.0d master switch%d up type veth peer name eth%d netns /proc/self/fd/%d",
		node, rail, rail, rail, namespaces[node]);
	cluster_shell(-1, command);
	snprintf(command, sizeof(command),
		 "ip -batch - <<END\n"
		 "address add 10.%d.0.%d/24 dev eth%d\n"
		 "address add fd%d::%d/64 dev eth%d nodad\n"
		 "link set eth%d up\n"
		 "%sEND\n",
		 77 + rail, node + 1, rail, 77 + rail, node + 1, rail, rail,
		 rail ? "" :
			"link set lo up\n"
			"link add decoy up type bridge\n"
			"address add 172.31.0.1/24 dev decoy\n");
	cluster_shell(node, command);
}

/* The kernel may take a second to see that the cables are in. */
static void await_cables(int rail, const char *nodes)
{
	char command[128];

	cluster_shell(
		-1,
		"while ip link show type veth | grep -q 'state [^U]'; do sleep 0.02; done");
	snprintf(
		command, sizeof(command),
		"until ip link show eth%d | grep -q 'state UP'; do sleep 0.02; done",
		rail);
	for (const char *digit = nodes; *digit; digit++)
		cluster_shell(*digit - '0', command);
}

bool cluster_create(void)
{
	char all[CLUSTER_NODES + 1] = "";

	if (!enter_namespaces())
		return false;
	for (int node = 0; node < CLUSTER_NODES; node++) {
		namespaces[node] = new_namespace();
		all[node] = (char)('0' + node);
	}
	if (new_namespace() < 0)
		return false;
	cluster_add_rail(0, all);
	return true;
}

void cluster_add_rail(int rail, const char *nodes)
{
	char command[512];

	snprintf(command, sizeof(command),
		 "ip link add switch%d up type bridge mcast_snooping 0", rail);
	cluster_shell(-1, command);
	for (const char *digit = nodes; *digit; digit++)
		plug_in(*digit - '0', rail);
	await_cables(rail, nodes);
}

void cluster_enter(int node)
{
	char name[16];

	CHECK_OK(setns(namespaces[node], CLONE_NEWNET));
	CHECK_OK(unshare(CLONE_NEWUTS));
	CHECK_OK(sethostname(name,
			     snprintf(name, sizeof(name), "node%d", node)));
}

static void go_to_node(struct rank *r)
{
	cluster_enter(node_of[r->rank]);
	ref_set_nodes(node_of);
	if (own_before_init)
		own_before_init(r);
}

void cluster_start(struct job *job, const char *layout)
{
	job->size = (int)strlen(layout);
	for (int rank = 0; rank < job->size; rank++)
		node_of[rank] = layout[rank] - '0';
	if (!*job->root)
		snprintf(job->root, sizeof(job->root), CLUSTER_ROOT);
	own_before_init = job->before_init;
	job->before_init = go_to_node;
	job_start(job);
	job->before_init = own_before_init;
}

int cluster_run(struct job *job, const char *layout)
{
	cluster_start(job, layout);
	return job_wait(job);
}
