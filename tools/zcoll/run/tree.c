// SPDX-License-Identifier: MIT
/*
 * Signals all descendants of a subreaper. A process can leave its group or its
 * session, but not a subreaper's tree.
 */
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/proc.h"
#include "run.h"

#define KILL_SECONDS 10.0
#define KILL_POLL_US 10000

struct process {
	pid_t pid;
	pid_t parent;
};

/* The /proc of another PID namespace would name the wrong processes. */
static bool proc_is_ours(void)
{
	char link[16] = "";

	return readlink("/proc/self", link, sizeof(link) - 1) > 0 &&
	       strtol(link, NULL, 10) == getpid();
}

static size_t list_processes(struct process **list)
{
	DIR *dir = proc_is_ours() ? opendir("/proc") : NULL;
	size_t count = 0, room = 0;
	const struct dirent *entry;

	*list = NULL;
	if (!dir)
		return 0;
	while ((entry = readdir(dir))) {
		uint64_t pid;

		if (!parse_number(entry->d_name, 1, INT_MAX, &pid))
			continue;
		if (count == room) {
			struct process *grown;

			room = 2 * room + 256;
			grown = reallocarray(*list, room, sizeof(*grown));
			if (!grown)
				break;
			*list = grown;
		}
		(*list)[count].pid = (pid_t)pid;
		(*list)[count++].parent = zcoll_process_parent((pid_t)pid);
	}
	closedir(dir);
	return count;
}

void signal_descendants(int sig)
{
	struct process *list;
	size_t count = list_processes(&list);
	size_t found = 0, visited = 0;
	pid_t parent = getpid();

	/* Breadth first: the descendants gather at the head of the list. */
	for (;;) {
		for (size_t i = found; i < count; i++) {
			struct process child = list[i];

			if (child.parent != parent)
				continue;
			kill(child.pid, sig);
			list[i] = list[found];
			list[found++] = child;
		}
		if (visited == found)
			break;
		parent = list[visited++].pid;
	}
	free(list);
}

/* Repeats until no child is left, since one may fork while we look. */
void kill_descendants(void)
{
	double deadline = now_seconds() + KILL_SECONDS;

	while (now_seconds() < deadline) {
		pid_t pid = waitpid(-1, NULL, WNOHANG);

		if (pid < 0)
			return;
		if (pid)
			continue;
		signal_descendants(SIGKILL);
		usleep(KILL_POLL_US);
	}
	print_error("some of the job's processes could not be killed");
}
