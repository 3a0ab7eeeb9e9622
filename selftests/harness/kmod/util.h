/* SPDX-License-Identifier: MIT */
/*
 * Shared by the module's tests, which run as root in an x86 guest, one at a
 * time. An int result is 0 or a negative errno. Other calls cannot fail: they
 * end the process instead, and the test with it.
 */
#ifndef SELFTESTS_HARNESS_KMOD_UTIL_H
#define SELFTESTS_HARNESS_KMOD_UTIL_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/types.h>
#include <unistd.h>

#include <linux/zcoll.h>

#define PAGE ((size_t)4096)
#define MIB ((size_t)1 << 20)
#define HUGE_PAGE (2 * MIB)
#define PROT_RW (PROT_READ | PROT_WRITE)
#define TEST_UID 60001

/* Seconds. The harness's 30 are too few for an emulated debug kernel. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 180

/* For set-up, and for checks in a forked child, where ASSERT does not work. */
#define must(cond) ((cond) ? (void)0 : die(__FILE__, __LINE__, #cond))
_Noreturn void die(const char *file, int line, const char *what);

/* A context that has joined, with its own status area mapped. */
struct rank {
	int fd;
	int domain;
	struct zcoll_domain_join join;
	const struct zcoll_status *status;
};

struct region {
	uint64_t id;
	uint32_t slot;
	size_t length;
};

int command(int fd, unsigned long code, void *arg);
int context_open(void);
struct zcoll_query query(int fd);
int domain_create(void);
int try_join(int fd, int domain);
struct rank rank_join(int domain);
void rank_close(const struct rank *rank);

int try_register(int fd, const void *addr, uint64_t length);
struct region region_register(int fd, const void *addr, size_t length);
int region_deregister(int fd, uint64_t id);
int region_check(int fd, uint64_t id);
uint64_t region_state(const struct rank *rank, struct region region);
int try_map(int domain, uint64_t offset, size_t length, int prot, int flags);
void *map(int domain, uint64_t offset, size_t length);
int populate(int fd, const void *addr, size_t length);

/* Private, untouched and never huge, with an inaccessible page on each side. */
char *pages_alloc(size_t length);
/* Backed by transparent huge pages; NULL if the kernel gives none. */
char *thp_alloc(size_t length);
/* Each word depends on the seed and on its offset, and is never zero. */
void fill(void *buf, size_t length, unsigned int seed);
bool filled(const void *buf, size_t length, unsigned int seed);
bool zeroed(const void *buf, size_t length);

/* The number after @name at the start of a line of the file, or -1. */
long long file_value(const char *path, const char *name);
int file_write(const char *path, const char *text);
long long counter(const char *name);
/* Waits, since whoever drops the last reference does the teardown. */
bool counter_reaches(const char *name, long long value);
bool module_idle(void);
/* The kernel's own count, which does not rely on the module's. */
long long kernel_pins(void);
/* Loads the file that this environment variable names. */
int module_load(const char *variable);
int module_unload(const char *name);

/* For what Linux itself does differently. The module goes by probes. */
bool kernel_before(int major, int minor);

/* A fork whose child dies with the caller. */
pid_t spawn(void);
/* The exit status, or minus the signal. */
int reap(pid_t pid);
void send_value(int fd, uint64_t value);
uint64_t receive_value(int fd);
/* Gives up root and its capabilities. */
void become_user(uid_t uid, size_t memlock);

#endif /* SELFTESTS_HARNESS_KMOD_UTIL_H */
