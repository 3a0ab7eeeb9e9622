/* SPDX-License-Identifier: MIT */
/*
 * The ends of connections, by the conventions of ../kmod/util.h. The tests run
 * in one guest that has rxe0 on eth0, and connect its contexts to each other.
 */
#ifndef SELFTESTS_HARNESS_KMOD_END_H
#define SELFTESTS_HARNESS_KMOD_END_H

#include "queue.h"

#define HERE "::ffff:10.77.0.1"
#define HERE6 "fd77::1"
#define SECRET "0123456789abcdef"
#define CALLER 0x1122334455667788ULL
#define END_BYTES (3 * MIB)
#define SHIM "/sys/module/zcoll_test_rdma/parameters/"

/* A context with a ring and one region, and its latest connection. */
struct end {
	struct rank rank;
	struct queue queue;
	char *buf;
	uint64_t place;
	uint32_t port;
	uint32_t connection;
};

struct end end_open(void);
void end_close(const struct end *end);
void end_listen(struct end *end);
struct zcoll_rdma_connect call_to(const char *address, uint32_t port);
int end_call(struct end *end, struct zcoll_rdma_connect call);
int end_establish(const struct end *end);
/* Returns the caller's name. */
uint64_t end_accept(struct end *end);
int end_destroy(const struct end *end);
/* Establishes a new connection from @a to @b, which listens if it did not. */
void ends_connect(struct end *a, struct end *b);

/* Entries for the latest connection. The user data is the opcode. */
struct zcoll_sqe entry(const struct end *end, int opcode, size_t offset,
		       uint32_t length);
struct zcoll_sqe read_entry(const struct end *end, size_t offset,
			    struct zcoll_cqe export);
struct zcoll_cqe end_export(const struct end *end, size_t offset,
			    uint32_t length);
int end_run(const struct end *end, struct zcoll_sqe sqe);
int end_result(const struct end *end);
/* Whether a message gets from the start of one's region to that of the other. */
bool ends_talk(const struct end *from, const struct end *to);

/* For contexts that have yet to connect. 0 restores the default. */
void set_key_pages(unsigned int pages);
/* For ../provider/zcoll_test_rdma.c, which RDMA_SHIM_PATH names. */
void shim_load(void);
void shim_set(const char *parameter, size_t value);
/* Runs a shell command, which must succeed. */
void shell(const char *line);
bool rdma_idle(void);

#endif /* SELFTESTS_HARNESS_KMOD_END_H */
