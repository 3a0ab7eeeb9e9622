/* SPDX-License-Identifier: MIT */
/*
 * MPI's typed buffers as contiguous bytes: in place if possible, else packed.
 */
#ifndef ZCOLL_MPI_CALLS_DATA_H
#define ZCOLL_MPI_CALLS_DATA_H

#include <stdlib.h>

#include "mpi/types.h"

/* @dense: elements are their bytes, in order, from the buffer's address on. */
struct layout {
	handle type;
	bool dense;
	int64_t size;
	int64_t extent;
};

/*
 * @bytes at @ptr stand for @count elements at @user. We own @ptr if @staged. @holder is
 * from data_hold_type(), or 0.
 */
struct data {
	void *ptr;
	size_t bytes;
	bool staged;
	char *user;
	int64_t count;
	struct layout layout;
	handle holder;
};

bool layout_ask_host(handle type, struct layout *layout);

/* False if @type is not a datatype. */
static inline bool layout_of(handle type, struct layout *layout)
{
	int64_t size = load_acquire(&predefined_find(type)->size);

	if (unlikely(!size))
		return layout_ask_host(type, layout);
	*layout = (struct layout){ type, true, size, size };
	return true;
}

/* @offset is in bytes. False if MPI forbids the arguments. */
static inline bool data_describe(struct data *data, const void *buffer,
				 int64_t offset, int64_t count,
				 const struct layout *layout)
{
	data->user = data->ptr = (char *)((uintptr_t)buffer + offset);
	data->count = count;
	data->layout = *layout;
	data->staged = false;
	data->holder = 0;
	return count >= 0 && buffer != ABI_IN_PLACE &&
	       !__builtin_mul_overflow(count, layout->size, &data->bytes) &&
	       (data->user || !data->bytes || !layout->dense);
}

static inline void data_none(struct data *data)
{
	data_describe(data, NULL, 0, 0, &(struct layout){ .dense = true });
}

/* Where the bytes of @count elements start and end, from the buffer's address. */
void layout_bounds(const struct layout *layout, int64_t count, int64_t *start,
		   int64_t *end);

/* These return 0, -ENOMEM, or the host's error code. */

/* Makes a datatype of @size bytes, however many those are. The caller frees it. */
int type_of_bytes(int64_t size, handle *type);

/* Gives @data a buffer of ours, unless it has one. That has room for DATA_SLACK more. */
#define DATA_SLACK 32
int data_stage(struct data *data);

/* Keeps its datatype alive until data_close(), as the program may free it. */
int data_hold_type(struct data *data);

/* These copy between the caller's buffer and @ptr. */
int data_pack(const struct data *data, handle comm);
int data_unpack(const struct data *data, handle comm);

/*
 * For a staged output of @nr equal blocks, of which only the first @taken bytes
 * were received. Fills the rest from the caller's buffer, so that unpacking
 * leaves it unchanged.
 */
int data_keep_rest(struct data *data, const size_t *taken, int nr, handle comm);

static inline void data_close(struct data *data)
{
	if (unlikely(data->staged))
		free(data->ptr);
	if (unlikely(data->holder))
		host.Type_free(&data->holder);
}

#endif /* ZCOLL_MPI_CALLS_DATA_H */
