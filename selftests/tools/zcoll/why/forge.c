// SPDX-License-Identifier: MIT
/* Holds a board with the flaw that is named, until its input ends. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/recorder_layout.h"

static struct file {
	struct zcoll_recorder recorder;
	struct zcoll_comm_record comm_record;
	uint32_t nodes[2];
	char hosts[2][ZCOLL_RECORDER_TEXT];
} file;

/* Rank 0 of two, which has waited long for the other, on another host. */
static void draw_up(void)
{
	struct zcoll_comm_record *comm_record = &file.comm_record;

	file.recorder.magic = ZCOLL_RECORDER_MAGIC;
	file.recorder.version = ZCOLL_RECORDER_VERSION;
	file.recorder.first = offsetof(struct file, comm_record);
	comm_record->id = comm_record->job = getpid();
	comm_record->host_table = offsetof(struct file, nodes);
	comm_record->rank = 0;
	comm_record->size = comm_record->nr_nodes = 2;
	comm_record->wait_records[0] = (struct zcoll_wait_record){
		.stamp = 1,
		.sequence = 1,
		.nr_awaited = 1,
		.awaited[0].rank = 1,
	};
	file.nodes[0] = 0;
	file.nodes[1] = 1;
	memset(file.hosts, 'h', sizeof(file.hosts));
}

static void spoil(const char *flaw)
{
	struct zcoll_comm_record *comm_record = &file.comm_record;

	if (!strcmp(flaw, "magic"))
		file.recorder.magic++;
	else if (!strcmp(flaw, "version"))
		file.recorder.version = 999;
	else if (!strcmp(flaw, "offset"))
		file.recorder.first = UINT64_MAX - 8;
	else if (!strcmp(flaw, "loop"))
		comm_record->next = file.recorder.first;
	else if (!strcmp(flaw, "rank"))
		comm_record->rank = 2;
	else if (!strcmp(flaw, "awaited"))
		comm_record->wait_records[0].awaited[0].rank = 2;
	else if (!strcmp(flaw, "node"))
		file.nodes[1] = 2;
	else if (!strcmp(flaw, "roster"))
		comm_record->host_table = sizeof(file) - 1;
	else if (!strcmp(flaw, "choices"))
		comm_record->nr_choices = ZCOLL_MAX_CHOICES + 1;
	else if (strcmp(flaw, "noise") != 0)
		abort();
}

/* In all that the reader has no way to check. */
static void add_noise(void)
{
	struct zcoll_comm_record *comm_record = &file.comm_record;

	memset(comm_record, 0xff, offsetof(struct zcoll_comm_record, choices));
	memset(comm_record->name, 0xff,
	       offsetof(struct zcoll_comm_record, wait_records) -
		       offsetof(struct zcoll_comm_record, name));
	memset(comm_record->wait_records[0].label, 033,
	       sizeof(comm_record->wait_records[0].label));
	comm_record->wait_records[0].nr_awaited = UINT32_MAX;
	file.recorder.place_stamp = 1;
	file.recorder.place = (struct zcoll_job_place){ 1, 2, 2 };
	file.recorder.activities[3].stamp = 1;
	memset(file.recorder.activities[3].text, 033,
	       sizeof(file.recorder.activities[3].text));
}

int main(int argc, char **argv)
{
	struct flock lock = { .l_type = F_WRLCK, .l_len = 1 };
	int fd = memfd_create(ZCOLL_ARENA_NAME, 0);

	if (argc != 2 || fd < 0)
		return EXIT_FAILURE;
	draw_up();
	add_noise();
	spoil(argv[1]);
	if (write(fd, &file, sizeof(file)) != sizeof(file) ||
	    fcntl(fd, F_SETLK, &lock))
		return EXIT_FAILURE;
	puts("ok");
	fflush(stdout);
	return getchar() == EOF ? EXIT_SUCCESS : EXIT_FAILURE;
}
