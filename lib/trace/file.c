// SPDX-License-Identifier: MIT
/*
 * The file sink: with ZCOLL_TRACE_DIR, each process writes a .part file there.
 * A record is in the page cache from the moment that its operation begins, and
 * is completed in place, so a process that is killed loses nothing.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/parse.h"
#include "base/settings.h"
#include "trace/part.h"
#include "trace/sinks.h"

#define WINDOW (256 * KIB)

/* A mapping of the file's bytes from @start to @end. Empty if they are equal. */
struct window {
	char *base;
	size_t start;
	size_t end;
};

/* An operation under way, and where its record is. */
struct pending {
	const struct zcoll_trace_event *event;
	size_t offset;
};

/* Guards all of @part, and each communicator's state: a copy of its name. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct part {
	bool tried;
	bool open;
	bool mappable;
	bool full;
	int fd;
	size_t used;
	size_t limit;
	struct window head, tail;
	struct zcoll_part_header header;
	void *pending; /* a tsearch() tree */
	struct {
		struct zcoll_part_record record;
		char texts[ZCOLL_PART_NR_TEXTS * (ZCOLL_PART_MAX_TEXT + 8)];
	} next;
} part;

/*
 * A store to a mapping raises SIGBUS if it needs a block and there is none. Only
 * these file systems write in place to what fallocate() has given.
 */
static bool writes_in_place(int fd)
{
	struct statfs fs;

	return !fstatfs(fd, &fs) &&
	       (fs.f_type == TMPFS_MAGIC || fs.f_type == EXT4_SUPER_MAGIC ||
		fs.f_type == XFS_SUPER_MAGIC);
}

static void unmap_window(struct window *window)
{
	if (window->base)
		munmap(window->base, window->end - window->start);
	*window = (struct window){ 0 };
}

/* After one failure, the rest of the file is written by system calls. */
static void map_window(struct window *window, size_t offset, size_t len)
{
	size_t start = round_down(offset, sysconf(_SC_PAGESIZE));
	size_t end = min_size(offset + len, part.limit);
	void *base = MAP_FAILED;

	unmap_window(window);
	if (part.mappable && !fallocate(part.fd, 0, start, end - start))
		base = mmap(NULL, end - start, PROT_READ | PROT_WRITE,
			    MAP_SHARED, part.fd, start);
	if (base == MAP_FAILED)
		part.mappable = false;
	else
		*window = (struct window){ base, start, end };
}

/* The first word is stored last, so if it is there, the others are too. */
static bool put(const struct window *window, size_t offset, const void *data,
		size_t len)
{
	uint64_t first, *to;

	if (!window->base || offset < window->start ||
	    offset + len > window->end)
		return pwrite(part.fd, data, len, offset) == (ssize_t)len;
	to = (uint64_t *)(window->base + (offset - window->start));
	memcpy(&first, data, sizeof(first));
	memcpy(to + 1, (const char *)data + sizeof(first), len - sizeof(first));
	store_release(to, first);
	return true;
}

#define put_in_header(field)                                       \
	put(&part.head, offsetof(struct zcoll_part_header, field), \
	    &part.header.field, sizeof(part.header.field))

static void count_drop(void)
{
	part.header.dropped++;
	put_in_header(dropped);
}

/* Processes share a clock if they share a boot and a time namespace. */
static uint64_t clock_identity(void)
{
	char boot[64], offsets[256] = "", space[64] = "";

	if (!zcoll_read_file("/proc/sys/kernel/random/boot_id", boot,
			     sizeof(boot)))
		return zcoll_random();
	if (readlink("/proc/self/ns/time", space, sizeof(space) - 1) > 0)
		zcoll_read_file("/proc/self/timens_offsets", offsets,
				sizeof(offsets));
	zcoll_append(offsets, sizeof(offsets), "%s%s", boot, space);
	return hash_text(offsets, strlen(offsets));
}

/* Writing past RLIMIT_FSIZE would raise SIGXFSZ. */
static size_t read_limit(void)
{
	const char *text = zcoll_getenv("ZCOLL_TRACE_MAX_KIB");
	struct rlimit fsize;
	uint64_t bytes = 0;

	if (text && (!zcoll_parse_size(text, KIB, &bytes) || bytes < KIB)) {
		zcoll_notice(
			"ignoring ZCOLL_TRACE_MAX_KIB=%s: expected a number from 1, or a size such as 64M",
			text);
		bytes = 0;
	}
	bytes = bytes ?: ZCOLL_PART_DEFAULT_KIB * KIB;
	if (getrlimit(RLIMIT_FSIZE, &fsize))
		return bytes;
	return min_size(bytes, fsize.rlim_cur);
}

static void fill_header(struct zcoll_part_header *header)
{
	struct timespec wall;

	memcpy(header->magic, ZCOLL_PART_MAGIC, sizeof(header->magic));
	header->major = ZCOLL_PART_MAJOR;
	header->size = sizeof(*header);
	header->clock = clock_identity();
	header->pid = getpid();
	gethostname(header->host, sizeof(header->host) - 1);
	clock_gettime(CLOCK_REALTIME, &wall);
	header->start_ns = now_ns();
	header->wall_ns = wall.tv_sec * NSEC_PER_SEC + wall.tv_nsec;
}

static int create_part(const char *dir)
{
	char path[PATH_MAX];
	size_t len;
	int err;

	part.used = sizeof(part.header);
	part.limit = read_limit();
	if (part.limit < part.used)
		return -EFBIG;
	zcoll_parse_text(dir, path, sizeof(path));
	len = strlen(path);
	if (snprintf(path + len, sizeof(path) - len,
		     "/%016" PRIx64 ZCOLL_PART_SUFFIX,
		     zcoll_random()) >= (int)(sizeof(path) - len))
		return -ENAMETOOLONG;
	part.fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (part.fd < 0)
		return last_errno();

	fill_header(&part.header);
	part.mappable = writes_in_place(part.fd);
	map_window(&part.head, 0, part.used);
	errno = ENOSPC; /* what a short write means */
	if (!put(&part.head, 0, &part.header, part.used)) {
		err = last_errno();
		close(part.fd);
		return err;
	}
	part.open = true;
	return 0;
}

static bool file_open(struct zcoll_trace_comm *comm)
{
	const char *dir = secure_getenv("ZCOLL_TRACE_DIR");
	bool open;
	int err;

	if (zcoll_is_blank(dir) || zcoll_is_word(dir, "none"))
		return false;
	zcoll_lock(&lock);
	err = part.tried ? 0 : create_part(dir);
	if (err)
		zcoll_notice("rank %d is not traced: ZCOLL_TRACE_DIR=%s: %s",
			     comm->rank, dir, strerror(-err));
	part.tried = true;
	open = part.open;
	if (open && comm->job_size > part.header.place.size) {
		part.header.place.rank = comm->job_rank;
		part.header.place.size = comm->job_size;
		put_in_header(place);
	}
	if (open)
		comm->state[ZCOLL_SINK_FILE] = strdup(comm->name);
	zcoll_unlock(&lock);
	return open;
}

static void file_close(struct zcoll_trace_comm *comm)
{
	free(comm->state[ZCOLL_SINK_FILE]);
}

static void file_rename(struct zcoll_trace_comm *comm, const char *name)
{
	if (!(comm->subscribed & BIT(ZCOLL_SINK_FILE)))
		return;
	zcoll_lock(&lock);
	free(comm->state[ZCOLL_SINK_FILE]);
	comm->state[ZCOLL_SINK_FILE] = strdup(name);
	zcoll_unlock(&lock);
}

static char *add_text(char *to, const char *text)
{
	if (text)
		to = mempcpy(to, text, strnlen(text, ZCOLL_PART_MAX_TEXT));
	*to = '\0';
	return to + 1;
}

/* Makes @part.next, and returns its size. */
static size_t describe(const struct zcoll_trace_event *event)
{
	char *end = part.next.texts;

	end = add_text(end, event->operation);
	end = add_text(end, event->algorithm);
	end = add_text(end, event->comm->state[ZCOLL_SINK_FILE]);
	end = add_text(end, event->label);
	memset(end, 0, 8);
	part.next.record = (struct zcoll_part_record){
		.size = round_up(end - (char *)&part.next, 8),
		.type = ZCOLL_PART_OPERATION,
		.texts = sizeof(part.next.record),
		.begin_ns = event->begin_ns,
		.comm = event->comm->id,
		.sequence = event->sequence,
		.bytes = event->bytes,
		.place = { event->comm->rank, event->comm->size },
		.peer = event->peer,
	};
	return part.next.record.size;
}

static int compare_pending(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t)((const struct pending *)left)->event;
	uintptr_t b = (uintptr_t)((const struct pending *)right)->event;

	return (a > b) - (a < b);
}

static bool append(const struct zcoll_trace_event *event)
{
	size_t size = describe(event);
	struct pending *pending, **node;

	if (part.used + size > part.limit)
		return false;
	if (part.mappable && part.used + size > part.tail.end)
		map_window(&part.tail, part.used, WINDOW);

	pending = malloc(sizeof(*pending));
	if (!pending)
		return false;
	*pending = (struct pending){ event, part.used };
	node = tsearch(pending, &part.pending, compare_pending);
	if (!node || *node != pending)
		free(pending);
	if (!node)
		return false;
	(*node)->offset = part.used;
	if (!put(&part.tail, part.used, &part.next, size)) {
		(*node)->offset = 0;
		return false;
	}
	part.used += size;
	return true;
}

static bool is_operation(const struct zcoll_trace_event *event)
{
	return event->kind == ZCOLL_TRACE_COLLECTIVE ||
	       event->kind == ZCOLL_TRACE_MESSAGES;
}

/* The first drop ends the recording, so that a part has no holes. */
static void file_begin(struct zcoll_trace_event *event)
{
	if (!is_operation(event))
		return;
	zcoll_lock(&lock);
	if (part.open && (part.full || !append(event))) {
		part.full = true;
		count_drop();
	}
	zcoll_unlock(&lock);
}

/* The offset of @event's record, or 0 if it has none. */
static size_t take_pending(const struct zcoll_trace_event *event)
{
	struct pending key = { .event = event }, *pending;
	struct pending **node = tfind(&key, &part.pending, compare_pending);

	if (!node)
		return 0;
	pending = *node;
	tdelete(&key, &part.pending, compare_pending);
	key.offset = pending->offset;
	free(pending);
	return key.offset;
}

static int path_number(const char *path)
{
	const char *name;

	for (int number = 0; (name = zcoll_path_name(number)); number++)
		if (!strcmp(name, path))
			return number;
	return -1;
}

static void file_end(struct zcoll_trace_event *event)
{
	struct zcoll_part_outcome outcome;
	size_t offset;

	if (!is_operation(event))
		return;
	outcome = (struct zcoll_part_outcome){
		.end_ns = event->end_ns,
		.waited_ns = event->waited_ns,
		.error = event->error,
		.path = path_number(event->path),
	};
	zcoll_lock(&lock);
	offset = take_pending(event);
	if (offset && !put(&part.tail,
			   offset + offsetof(struct zcoll_part_record, outcome),
			   &outcome, sizeof(outcome)))
		count_drop();
	zcoll_unlock(&lock);
}

static void file_before_fork(void)
{
	zcoll_lock(&lock);
}

/* A child that makes a communicator starts a part of its own. */
static void file_after_fork(bool in_child)
{
	if (in_child && part.tried) {
		unmap_window(&part.head);
		unmap_window(&part.tail);
		tdestroy(part.pending, free);
		if (part.open)
			close(part.fd);
		memset(&part, 0, sizeof(part));
	}
	zcoll_unlock(&lock);
}

const struct zcoll_sink zcoll_file_sink = {
	.open = file_open,
	.close = file_close,
	.rename = file_rename,
	.begin = file_begin,
	.end = file_end,
	.before_fork = file_before_fork,
	.after_fork = file_after_fork,
};
