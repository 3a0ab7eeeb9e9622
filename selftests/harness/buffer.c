// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "buffer.h"

#define CANARY 0xc7
#define CANARY_BYTES 128

struct buffer buffer_alloc(enum mem_kind kind, size_t bytes, size_t offset)
{
	size_t total = 2 * CANARY_BYTES + offset + bytes;
	struct buffer buf = { .bytes = bytes, .kind = kind };

	if (kind == MEM_ZCOLL)
		CHECK_OK(zcoll_alloc(&buf.base, total));
	else
		CHECK_OK(posix_memalign(&buf.base, 64, total));
	buf.data = buf.base + CANARY_BYTES + offset;
	memset(buf.base, CANARY, CANARY_BYTES + offset);
	memset(buf.data, BUFFER_POISON, bytes);
	memset(buf.data + bytes, CANARY, CANARY_BYTES);
	return buf;
}

static bool all_bytes(const unsigned char *data, size_t bytes, int value)
{
	return !bytes || (*data == value && !memcmp(data, data + 1, bytes - 1));
}

void buffer_check(const struct buffer *buf)
{
	if (!all_bytes(buf->base, buf->data - buf->base, CANARY))
		FAIL_RANK("write before a buffer of %zu bytes", buf->bytes);
	if (!all_bytes(buf->data + buf->bytes, CANARY_BYTES, CANARY))
		FAIL_RANK("write past a buffer of %zu bytes", buf->bytes);
}

void buffer_free(struct buffer *buf)
{
	if (!buf->base)
		return;
	buffer_check(buf);
	if (buf->kind == MEM_ZCOLL)
		CHECK_OK(zcoll_free(buf->base));
	else
		free(buf->base);
	*buf = (struct buffer){};
}

bool buffer_untouched(const struct buffer *buf)
{
	return all_bytes(buf->data, buf->bytes, BUFFER_POISON);
}

enum mem_kind mem_for_path(const char *name)
{
	return name && !strcmp(name, "map") ? MEM_ZCOLL : MEM_MALLOC;
}

enum zcoll_path path_by_name(const char *name)
{
	for (int path = 0; zcoll_path_name(path); path++)
		if (!strcmp(name, zcoll_path_name(path)))
			return path;
	FAIL_RANK("no path is called %s", name);
}

/*
 * A value is a + rank * b, with a below 2^16 and b from 1 to 256, so that a sum
 * over 64 ranks is exact and costs no more to predict than one value.
 */
static float sum_at(size_t index, int ranks, int rank_sum, unsigned int iter)
{
	uint32_t hash = ((uint32_t)index + iter * 0x632be5abu) * 0x9e3779b1u;

	return (int)(hash >> 16) * ranks +
	       (int)((hash >> 8 & 255) + 1) * rank_sum;
}

void values_fill(float *data, size_t count, int rank, unsigned int iter)
{
	for (size_t i = 0; i < count; i++)
		data[i] = sum_at(i, 1, rank, iter);
}

void check_sums(struct place at, const float *data, size_t count, int first,
		int ranks, unsigned int iter)
{
	int rank_sum = first * ranks + ranks * (ranks - 1) / 2;

	for (size_t i = 0; i < count; i++) {
		float want = sum_at(i, ranks, rank_sum, iter);

		if (data[i] != want)
			check_fail(at,
				   "round %u: [%zu of %zu] is %.9g, not %.9g",
				   iter, i, count, data[i], want);
	}
}

void check_allreduce(struct place at, struct zcoll_comm *comm,
		     enum mem_kind kind, size_t count, unsigned int iter)
{
	struct buffer in = buffer_alloc(kind, count * sizeof(float), 0);
	struct buffer out = buffer_alloc(kind, count * sizeof(float), 0);

	values_fill(in.data, count, zcoll_rank(comm), iter);
	check_range(at, "zcoll_allreduce()",
		    zcoll_allreduce(comm, in.data, out.data, count, ZCOLL_F32,
				    ZCOLL_SUM, NULL),
		    0, 0);
	check_sums(at, out.data, count, 0, zcoll_size(comm), iter);
	buffer_free(&out);
	buffer_free(&in);
}
