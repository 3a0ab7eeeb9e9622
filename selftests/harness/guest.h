/* SPDX-License-Identifier: MIT */
/* What root can see and arrange in a guest. A failure ends the process. */
#ifndef SELFTESTS_HARNESS_GUEST_H
#define SELFTESTS_HARNESS_GUEST_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define DEVICE "/dev/zcoll"
#define PAGE ((size_t)4096)
#define SOME_USER 4001
#define OTHER_USER 4002

struct job;

/* Kills all ranks, so that none sees the death of another. */
void job_kill(struct job *job);

/* A module-wide counter. It stays readable after become_user(). */
long module_stat(const char *name);

/* No domain, context, region or pin is left, or will be in a moment. */
void check_module_idle(void);

/* Counts this thread's system calls of one @name, from now on. */
int syscall_counter(const char *name);
uint64_t syscall_count(int counter);

void write_text(const char *file, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));

/* Keeps the build folder within reach of check_info() and become_user(). */
void open_build(void);

/* Drops all privilege, and is then like a process that @uid started. */
void become_user(uid_t uid);
void limit_memlock(size_t bytes);

/* Gives the process a /dev that holds DEVICE with @mode; or nothing, if 0. */
void private_dev(mode_t mode);

/* Anonymous memory that is never huge, so that a pin costs just its size. */
void *map_pages(size_t bytes);

/* `zcoll info` says of @path whether it is @usable, @detail and any @remedy. */
void check_info(const char *path, const char *usable, const char *detail,
		const char *remedy);

#endif /* SELFTESTS_HARNESS_GUEST_H */
