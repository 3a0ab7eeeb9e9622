// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../buffer.h"
#include "../host.h"
#include "../coll/reference.h"
#include "cluster.h"

/* The script is built in, so that a test can run from any folder. */
__asm__(".pushsection .rodata\n"
	"add_rail: .incbin \"selftests/harness/net/add-rail\"\n"
	".byte 0\n"
	".popsection");
extern const char add_rail[] __attribute__((visibility("hidden")));

static int nr_nodes;
static int namespaces[CLUSTER_MAX_NODES];
static int node_of[JOB_CAPACITY];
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

bool cluster_create_of(int nr)
{
	char all[CLUSTER_MAX_NODES + 1] = "";

	CHECK_LE(nr, CLUSTER_MAX_NODES);
	nr_nodes = nr;
	if (!enter_namespaces())
		return false;
	for (int node = 0; node < nr; node++) {
		namespaces[node] = new_namespace();
		all[node] = (char)('0' + node);
	}
	if (new_namespace() < 0)
		return false;
	cluster_add_rail(0, all);
	for (int node = 0; node < nr; node++)
		cluster_shell(node, "ip link add decoy up type bridge\n"
				    "ip address add 172.31.0.1/24 dev decoy");
	return true;
}

bool cluster_create(void)
{
	return cluster_create_of(CLUSTER_NODES);
}

void cluster_fix_neighbors(void)
{
	char command[512];

	for (int node = 0; node < nr_nodes; node++) {
		snprintf(
			command, sizeof(command),
			"mac=02:00:00:00:01:%%02x\n"
			"ip link set eth0 address $(printf $mac %d)\n"
			"for n in $(seq %d); do\n"
			"printf \"neighbor replace 10.77.0.$n lladdr $mac dev eth0\\n\" $n\n"
			"done | ip -batch -",
			node + 1, nr_nodes);
		cluster_shell(node, command);
	}
}

void cluster_add_rail(int rail, const char *nodes)
{
	char *command;
	size_t len;
	FILE *text = open_memstream(&command, &len);

	CHECK(text);
	fprintf(text, "set switch%d %d", rail, rail);
	for (const char *digit = nodes; *digit; digit++)
		fprintf(text, " %d=/proc/self/fd/%d", *digit - '0',
			namespaces[*digit - '0']);
	fprintf(text, "\n%s", add_rail);
	CHECK_OK(fclose(text));
	cluster_shell(-1, command);
	free(command);
	for (const char *digit = nodes; *digit; digit++) {
		char line[64];

		snprintf(line, sizeof(line),
			 "ip address add fd%d::%d/64 dev eth%d nodad",
			 77 + rail, *digit - '0' + 1, rail);
		cluster_shell(*digit - '0', line);
	}
}

void cluster_enter(int node)
{
	char name[16];

	CHECK_OK(setns(namespaces[node], CLONE_NEWNET));
	CHECK_OK(unshare(CLONE_NEWUTS));
	CHECK_OK(sethostname(name,
			     snprintf(name, sizeof(name), "node%d", node)));
}

enum zcoll_path cluster_path(void)
{
	return path_by_name(getenv("TEST_NET_PATH") ?: "tcp");
}

static void go_to_node(struct rank *r)
{
	char paths[32];

	snprintf(paths, sizeof(paths), "map,%s",
		 zcoll_path_name(cluster_path()));
	if (cluster_path() != ZCOLL_PATH_TCP)
		CHECK_OK(setenv("ZCOLL_PATHS", paths, 0));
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

void cluster_say_spread(struct rank *r)
{
	(void)r;
	setenv("RANK", getenv("ZCOLL_RANK") ?: "", 1);
	setenv("WORLD_SIZE", getenv("ZCOLL_SIZE") ?: "", 1);
	setenv("LOCAL_WORLD_SIZE", "1", 1);
	unsetenv("ZCOLL_RANK");
	unsetenv("ZCOLL_SIZE");
}
