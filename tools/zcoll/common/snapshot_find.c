// SPDX-License-Identifier: MIT
/*
 * Finds boards among the descriptors in /proc. A process holds its peers' arenas
 * as well as its own, so it is the lock on the file that names the owner. A lock
 * belongs to a process: our opening and closing the file leave it alone.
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

static bool is_known(const struct board_snapshot *snapshot, ino_t inode)
{
	for (size_t i = 0; i < snapshot->nr; i++)
		if (snapshot->processes[i].inode == inode)
			return true;
	return false;
}

/* The descriptor may have become a device or a pipe: look before opening. */
static int open_new_arena(const struct board_snapshot *snapshot, int dir,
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

static void find_owner(int fd, struct board_process *process)
{
	struct flock lock = { .l_type = F_RDLCK, .l_len = 1 };
	char path[32];

	if (fcntl(fd, F_GETLK, &lock))
		return;
	if (lock.l_type == F_UNLCK) {
		process->state = BOARD_DEAD;
		return;
	}
	if (lock.l_pid <= 0)
		return;
	process->pid = lock.l_pid;
	if (zcoll_process_stopped(process->pid))
		process->state = BOARD_STOPPED;
	snprintf(path, sizeof(path), "/proc/%d/comm", process->pid);
	if (zcoll_read_file(path, process->command, sizeof(process->command)))
		process->command[strcspn(process->command, "\n")] = '\0';
	board_clean(process->command, sizeof(process->command));
}

static int add_process(struct board_snapshot *snapshot, int fd,
		       const struct stat *file)
{
	struct board_process *process = reallocarray(
		snapshot->processes, snapshot->nr + 1, sizeof(*process));
	int err;

	if (!process)
		return -ENOMEM;
	snapshot->processes = process;
	process += snapshot->nr;
	*process = (struct board_process){ .uid = file->st_uid,
					   .inode = file->st_ino };
	find_owner(fd, process);
	err = board_read(fd, process);
	/* An arena that is being made has no owner yet, and no board. */
	if (process->state != BOARD_DEAD || !*process->problem)
		snapshot->nr++;
	return err;
}

/* A process that is not ours to look into, or has gone, is passed over. */
static int search_process(struct board_snapshot *snapshot, const char *pid)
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
	const struct board_process *one = a, *other = b;

	return (one->pid > other->pid) - (one->pid < other->pid);
}

int board_snapshot(struct board_snapshot *snapshot)
{
	DIR *proc = opendir("/proc");
	const struct dirent *entry;
	int err = 0;

	*snapshot = (struct board_snapshot){ 0 };
	if (!proc)
		return last_errno();
	while (!err && (entry = readdir(proc)))
		if (*entry->d_name >= '1' && *entry->d_name <= '9')
			err = search_process(snapshot, entry->d_name);
	closedir(proc);
	if (err) {
		board_snapshot_free(snapshot);
		return err;
	}
	snapshot->now_ns = now_ns();
	if (snapshot->nr)
		qsort(snapshot->processes, snapshot->nr,
		      sizeof(*snapshot->processes), by_pid);
	for (size_t i = 0; i < snapshot->nr; i++) {
		struct board_process *process = &snapshot->processes[i];

		process->place.process = process;
		for (size_t j = 0; j < process->nr_comms; j++)
			process->comms[j].process = process;
	}
	return 0;
}

void board_snapshot_free(struct board_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->nr; i++)
		board_forget(&snapshot->processes[i]);
	free(snapshot->processes);
	*snapshot = (struct board_snapshot){ 0 };
}
