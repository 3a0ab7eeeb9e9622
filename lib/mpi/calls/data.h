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

/* @bytes at @ptr stand for @count elements at @user. We own @ptr if @staged. */
struct data {
	void *ptr;
	size_t bytes;
	bool staged;
	char *user;
	int64_t count;
	struct layout layout;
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
	return count >= 0 && buffer != ABI_IN_PLACE &&
	       !__builtin_mul_overflow(count, layout->size, &data->bytes) &&
	       (data->user || !data->bytes || !layout->dense);
}

static inline void data_none(struct data *data)
{
	data_describe(data, NULL, 0, 0, &(struct layout){ .dense = true });
}

/* Allocates counts for &zcoll_opts.taken with malloc(), each set to "all". */
size_t *data_new_counts(int nr);

/* These return 0, -ENOMEM, or the host's error code. */

/* Moves @data into a buffer of ours, which is filled only for an @input. */
int data_stage(struct data *data, bool input, handle comm);

/*
 * For a staged output of @nr equal blocks, of which only the first @taken bytes
 * were received. Fills the rest from the caller's buffer, so that unpacking
 * leaves it unchanged.
 */
int data_keep_rest(struct data *data, const size_t *taken, int nr, handle comm);

int data_unpack(const struct data *data, handle comm);

static inline int data_open(struct data *data, bool input, handle comm)
{
	return likely(data->layout.dense) ? 0 : data_stage(data, input, comm);
}

/* Returns @err, if there is one. If not, an @output gets its result. */
static inline int data_close(struct data *data, bool output, handle comm,
			     int err)
{
	if (likely(!data->staged))
		return err;
	if (output && !err)
		err = data_unpack(data, comm);
	free(data->ptr);
	return err;
}

#endif /* ZCOLL_MPI_CALLS_DATA_H */
