/* SPDX-License-Identifier: MIT */
/* Messages of bytes that a seed determines, for code that runs in a rank. */
#ifndef SELFTESTS_HARNESS_MESSAGE_H
#define SELFTESTS_HARNESS_MESSAGE_H

#include "buffer.h"
#include "job.h"

/* A send of up to this much does not wait for its receive. */
#define EAGER (2 * KIB)
/* One of this much does, on every path. */
#define LARGE (MIB + 13)

/* Poison, or the bytes of @seed, in the kind of memory for the job's path. */
struct buffer letter_blank(const struct rank *r, size_t bytes);
struct buffer letter_write(const struct rank *r, size_t bytes, uint64_t seed);

/* Byte @offset of the message of @seed. */
uint8_t letter_byte(uint64_t seed, size_t offset);

/* @buf starts with @bytes of @seed, and is poison after that. Frees it. */
void letter_read(struct buffer *buf, size_t bytes, uint64_t seed);

/* A send or a receive of all of @buf. */
struct zcoll_message letter_message(enum zcoll_direction direction, int peer,
				    int tag, const struct buffer *buf);

/* Blocking calls that must succeed. */
void letter_send(const struct rank *r, int peer, int tag, size_t bytes,
		 uint64_t seed);
struct zcoll_envelope letter_recv(const struct rank *r, int peer, int tag,
				  size_t bytes, uint64_t seed);

/* Starts one message without blocking; and waits for its success, and frees. */
struct zcoll_request *letter_start(const struct rank *r,
				   struct zcoll_message message);
void letter_finish(struct zcoll_request *request);

/* The path that a message of @bytes takes when the job lists one. */
enum zcoll_path letter_path(const struct rank *r, size_t bytes);

/* Runs @body on @size ranks, with @paths listed; as job_run(). */
int run_ranks(int size, const char *paths, void (*body)(struct rank *r));

#endif /* SELFTESTS_HARNESS_MESSAGE_H */
