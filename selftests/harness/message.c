// SPDX-License-Identifier: MIT
#include <string.h>

#include "message.h"

static uint64_t word_at(uint64_t seed, size_t offset)
{
	return mix64((seed << 32) + (seed >> 32) + offset / sizeof(uint64_t));
}

uint8_t letter_byte(uint64_t seed, size_t offset)
{
	uint64_t word = word_at(seed, offset);

	return ((uint8_t *)&word)[offset % sizeof(word)];
}

struct buffer letter_blank(const struct rank *r, size_t bytes)
{
	return buffer_alloc(mem_for_path(r->job->paths), bytes, bytes % 7);
}

struct buffer letter_write(const struct rank *r, size_t bytes, uint64_t seed)
{
	struct buffer buf = letter_blank(r, bytes);
	uint8_t *data = buf.data;
	size_t i = 0;

	for (uint64_t word; i + sizeof(word) <= bytes; i += sizeof(word)) {
		word = word_at(seed, i);
		memcpy(data + i, &word, sizeof(word));
	}
	for (; i < bytes; i++)
		data[i] = letter_byte(seed, i);
	return buf;
}

void letter_read(struct buffer *buf, size_t bytes, uint64_t seed)
{
	const uint8_t *data = buf->data;
	size_t i = 0;

	for (uint64_t word; i + sizeof(word) <= bytes; i += sizeof(word)) {
		word = word_at(seed, i);
		if (memcmp(data + i, &word, sizeof(word)) != 0)
			break;
	}
	for (; i < buf->bytes; i++)
		if (data[i] !=
		    (i < bytes ? letter_byte(seed, i) : BUFFER_POISON))
			FAIL_RANK("byte %zu is wrong, with a message of %zu", i,
				  bytes);
	buffer_free(buf);
}

struct zcoll_message letter_message(enum zcoll_direction direction, int peer,
				    int tag, const struct buffer *buf)
{
	return (struct zcoll_message){
		.direction = direction,
		.peer = peer,
		.tag = tag,
		.type = ZCOLL_U8,
		.ptr = buf->data,
		.count = buf->bytes,
	};
}

void letter_send(const struct rank *r, int peer, int tag, size_t bytes,
		 uint64_t seed)
{
	struct buffer buf = letter_write(r, bytes, seed);

	CHECK_OK(zcoll_send(r->comm, buf.data, bytes, ZCOLL_U8, peer, tag,
			    NULL));
	/* The buffer is ours again: a reader that is late would see this. */
	memset(buf.data, 0, bytes);
	buffer_free(&buf);
}

struct zcoll_envelope letter_recv(const struct rank *r, int peer, int tag,
				  size_t bytes, uint64_t seed)
{
	struct buffer buf = letter_blank(r, bytes + seed % 3);
	struct zcoll_envelope envelope;

	CHECK_OK(zcoll_recv(r->comm, buf.data, buf.bytes, ZCOLL_U8, peer, tag,
			    &envelope, NULL));
	CHECK_EQ(envelope.count, bytes);
	CHECK(peer == ZCOLL_ANY_SOURCE || envelope.rank == peer);
	CHECK(tag == ZCOLL_ANY_TAG || envelope.tag == tag);
	letter_read(&buf, bytes, seed);
	return envelope;
}

struct zcoll_request *letter_start(const struct rank *r,
				   struct zcoll_message message)
{
	struct zcoll_request *request = NULL;

	CHECK_OK(zcoll_batch(r->comm, &message, 1,
			     ZCOLL_OPTS(.request = &request)));
	return request;
}

void letter_finish(struct zcoll_request *request)
{
	CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
	CHECK_OK(zcoll_request_free(request));
}

enum zcoll_path letter_path(const struct rank *r, size_t bytes)
{
	return bytes > EAGER ? path_by_name(r->job->paths) : ZCOLL_PATH_SHM;
}

int run_ranks(int size, const char *paths, void (*body)(struct rank *r))
{
	struct job job = { .size = size, .paths = paths, .body = body };
	int err = job_run(&job);

	if (!err && job_notices(&job, -1))
		err = -1;
	job_release(&job);
	return err;
}
