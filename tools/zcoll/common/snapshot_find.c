// SPDX-License-Identifier: MIT
/*
 * Finds flight recorders among the file descriptors in /proc. A process holds
 * its peers' arenas as well as its own, so the owner is identified by its POSIX
 * lock on the file. That lock belongs to the owner, so opening and closing the
 * file here does not release it.
 */
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/proc.h"
#include "snapshot.h"

#define ARENA_LINK "/memfd:" ZCOLL_ARENA_NAME " (deleted)"

static bool is_known(const struct snapshot *snapshot, ino_t inode)
{
	for (size_t i = 0; i < snapshot->nr; i++)
		if (snapshot->processes[i].inode == inode)
			return true;
	return false;
}

/* The descriptor may have become a device or a pipe, so check it before opening it. */
static int open_new_arena(const struct snapshot *snapshot, int dir,
			  const char *name, struct stat *file)
{
	char link[sizeof(ARENA_LINK)], path[32];
	struct statfs fs;
	int handle, fd = -1;

	if (readlinkat(dir, name, link, sizeof(link)) != sizeof(link) - 1 ||
	    memcmp(link, ARENA_LINK, sizeof(link) - 1) != 0)
		return -1;
	handle = openat(dir, name, O_PATH | O_CLOEXEC);
	if (handle < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	if (!fstat(handle, file) && S_ISREG(file->st_mode) &&
	    !is_known(snapshot, file->st_ino) && !fstatfs(handle, &fs) &&
	    fs.f_type == TMPFS_MAGIC)
		fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	close(handle);
	return fd;
}

static void find_owner(int fd, struct snapshot_process *process)
{
	struct flock lock = { .l_type = F_RDLCK, .l_len = 1 };
	char path[32];

	if (fcntl(fd, F_GETLK, &lock))
		return;
	if (lock.l_type == F_UNLCK) {
		process->state = PROCESS_DEAD;
		return;
	}
	if (lock.l_pid <= 0)
		return;
	process->pid = lock.l_pid;
	if (zcoll_process_stopped(process->pid))
		process->state = PROCESS_STOPPED;
	snprintf(path, sizeof(path), "/proc/%d/comm", process->pid);
	if (zcoll_read_file(path, process->command, sizeof(process->command)))
		process->command[strcspn(process->command, "\n")] = '\0';
	sanitize_text(process->command, sizeof(process->command));
}

static int add_process(struct snapshot *snapshot, int fd,
		       const struct stat *file)
{
	struct snapshot_process *process = reallocarray(
		snapshot->processes, snapshot->nr + 1, sizeof(*process));
	int err;

	if (!process)
		return -ENOMEM;
	snapshot->processes = process;
	process += snapshot->nr;
	*process = (struct snapshot_process){ .uid = file->st_uid,
					      .inode = file->st_ino };
	find_owner(fd, process);
	err = process_read(fd, process);
	/* Skip an arena that is being created: it has no owner or recorder yet. */
	if (process->state != PROCESS_DEAD || !*process->problem)
		snapshot->nr++;
	return err;
}

/* Skips a process that this user may not inspect, or that has exited. */
static int search_process(struct snapshot *snapshot, const char *pid)
{
	const struct dirent *entry;
	char path[32];
	int err = 0;
	DIR *dir;

	snprintf(path, sizeof(path), "/proc/%.16s/fd", pid);
	dir = opendir(path);
	if (!dir)
		return 0;
	while (!err && (entry = readdir(dir))) {
		struct stat file;
		int fd = open_new_arena(snapshot, dirfd(dir), entry->d_name,
					&file);

		if (fd < 0)
			continue;
		err = add_process(snapshot, fd, &file);
		close(fd);
	}
	closedir(dir);
	return err;
}

static int by_pid(const void *a, const void *b)
{
	const struct snapshot_process *one = a, *other = b;

	return COMPARE(one->pid, other->pid);
}

int snapshot_take(struct snapshot *snapshot)
{
	DIR *proc = opendir("/proc");
	const struct dirent *entry;
	int err = 0;

	*snapshot = (struct snapshot){ 0 };
	if (!proc)
		return last_errno();
	while (!err && (entry = readdir(proc)))
		if (*entry->d_name >= '1' && *entry->d_name <= '9')
			err = search_process(snapshot, entry->d_name);
	closedir(proc);
	if (err) {
		snapshot_free(snapshot);
		return err;
	}
	snapshot->now_ns = now_ns();
	if (snapshot->nr)
		qsort(snapshot->processes, snapshot->nr,
		      sizeof(*snapshot->processes), by_pid);
	for (size_t i = 0; i < snapshot->nr; i++) {
		struct snapshot_process *process = &snapshot->processes[i];

		process->place.process = process;
		for (size_t j = 0; j < process->nr_comms; j++)
			process->comms[j].process = process;
	}
	return 0;
}

void snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->nr; i++)
		process_clear(&snapshot->processes[i]);
	free(snapshot->processes);
	*snapshot = (struct snapshot){ 0 };
}
