/* SPDX-License-Identifier: MIT */
/* Measures the calling process, and narrows what it may do. */
#ifndef SELFTESTS_HARNESS_HOST_H
#define SELFTESTS_HARNESS_HOST_H

#include <stdbool.h>
#include <stdint.h>

/* The value after @key, such as "VmRSS:", in a /proc file that counts in kB. */
int64_t proc_bytes(const char *file, const char *key);

/* Entries of a folder, such as /proc/self/fd, without "." and "..". */
int count_entries(const char *folder);
int count_lines(const char *file);

/* Confines the process to the first @count of the CPUs that it may use. */
void use_cpus(int count);

/* Makes process_vm_readv() and process_vm_writev() fail with @error. */
void deny_cma(int error);

/*
 * Gives the process mount and IPC namespaces of its own, with nothing in them
 * shared with the host. False where the kernel or a container forbids that.
 */
bool enter_namespaces(void);

#endif /* SELFTESTS_HARNESS_HOST_H */
