// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../lib/host.h"
#include "../lib/reference.h"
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

static void plug_in(int node)
{
	char command[512];

	snprintf(
		command, sizeof(command),
		"ip link add port%d master switch up type veth peer name eth0 netns /proc/self/fd/%d",
		node, namespaces[node]);
	cluster_shell(-1, command);
	snprintf(command, sizeof(command),
		 "ip -batch - <<END\n"
		 "link set lo up\n"
		 "link add decoy up type bridge\n"
		 "address add 172.31.0.1/24 dev decoy\n"
		 "address add 10.77.0.%d/24 dev eth0\n"
		 "address add fd77::%d/64 dev eth0 nodad\n"
		 "link set eth0 up\n"
		 "END\n",
		 node + 1, node + 1);
	cluster_shell(node, command);
}

bool cluster_create(void)
{
	if (!enter_namespaces())
		return false;
	for (int node = 0; node < CLUSTER_NODES; node++)
		namespaces[node] = new_namespace();
	if (new_namespace() < 0)
		return false;
	cluster_shell(-1, "ip link add switch up type bridge mcast_snooping 0");
	for (int node = 0; node < CLUSTER_NODES; node++)
		plug_in(node);
	/* The kernel may take a second to see that the cables are in. */
	cluster_shell(
		-1,
		"while ip link show type veth | grep -q 'state [^U]'; do sleep 0.02; done");
	for (int node = 0; node < CLUSTER_NODES; node++)
		cluster_shell(
			node,
			"until ip link show eth0 | grep -q 'state UP'; do sleep 0.02; done");
	return true;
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
