// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../coll/reference.h"
#include "site.h"

int site_node, site_nodes;
static char root[64];
static struct site *current;

/* Before a job replaces the variables. */
static __attribute__((constructor)) void find_place(void)
{
	site_node = atoi(getenv("ZCOLL_RANK") ?: "0");
	site_nodes = atoi(getenv("ZCOLL_SIZE") ?: "0");
	snprintf(root, sizeof(root), "%s", getenv("ZCOLL_ROOT") ?: "");
}

void site_control(const char *word)
{
	int fd = open(getenv("VM_CONTROL") ?: "", O_RDWR | O_CLOEXEC);
	char byte = strcmp(word, "sync") ? '\n' : 0;

	CHECK(fd >= 0);
	CHECK(dprintf(fd, "%s\n", word) > 0);
	while (byte != '\n')
		CHECK_EQ(read(fd, &byte, 1), 1);
	close(fd);
}

void site_shell(const char *command)
{
	pid_t child = fork();
	int status = -1;

	if (!child) {
		execl("/bin/sh", "sh", "-ec", command, NULL);
		_exit(127);
	}
	waitpid(child, &status, 0);
	if (status)
		FAIL_RANK("failed: %s", command);
}

uint64_t site_received(int rail)
{
	char text[64];
	FILE *file;

	snprintf(text, sizeof(text), "/sys/class/net/eth%d/statistics/rx_bytes",
		 rail);
	file = fopen(text, "re");
	CHECK(file && fgets(text, sizeof(text), file));
	fclose(file);
	return strtoull(text, NULL, 10);
}

enum zcoll_path site_path(void)
{
	const char *list = current->paths[site_node];

	return path_by_name(strndupa(list, strcspn(list, ",")));
}

struct zcoll_stats site_transfer(struct zcoll_comm *comm, float *data,
				 size_t bytes, unsigned int iter)
{
	struct path_mark mark = path_mark(comm);
	size_t count = bytes / sizeof(*data);

	if (zcoll_rank(comm)) {
		CHECK_OK(zcoll_recv(comm, data, count, ZCOLL_F32, 0, 0, NULL,
				    NULL));
		CHECK_VALUES(data, count, 0, iter);
	} else {
		values_fill(data, count, 0, iter);
		CHECK_OK(zcoll_send(comm, data, count, ZCOLL_F32, 1, 0, NULL));
	}
	return path_delta(&mark);
}

static void set_number(const char *name, int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", value);
	CHECK_OK(setenv(name, text, 1));
}

static void join(struct rank *r)
{
	static int node_of[JOB_MAX_RANKS];
	int each = r->size;

	r->rank += site_node * each;
	r->size *= site_nodes;
	for (int rank = 0; rank < r->size; rank++)
		node_of[rank] = rank / each;
	ref_set_nodes(node_of);
	set_number("ZCOLL_RANK", r->rank);
	set_number("ZCOLL_SIZE", r->size);
	set_number("ZCOLL_TIMEOUT", 30 * (int)test_slowdown());
	CHECK_OK(setenv("ZCOLL_INTERFACES", current->all_rails ? "eth" : "eth0",
			1));
	if (current->before_init)
		current->before_init(r);
	if (!current->no_init)
		CHECK_OK(zcoll_init(&r->comm, NULL));
	current->body(r);
}

void site_start(struct site *site)
{
	CHECK(site_nodes >= 2 && site_nodes <= SITE_MAX_NODES);
	current = site;
	site->job.size = site->ranks_each ?: 1;
	site->job.paths = site->paths[site_node];
	site->job.body = join;
	site->job.no_init = true;
	site->job.seconds = 100;
	snprintf(site->job.root, sizeof(site->job.root), "%s", root);
	site_control("sync");
	job_start(&site->job);
}

int site_run(struct site *site)
{
	site_start(site);
	return job_wait(&site->job);
}
