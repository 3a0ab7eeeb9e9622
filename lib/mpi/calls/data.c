// SPDX-License-Identifier: MIT
/* Packing and unpacking MPI datatypes through the host. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "mpi/calls/data.h"

#define SLAB (1 << 30)

static int combiner_of(handle type)
{
	IF_OPENMPI(int, int64_t) nr[4];
	int combiner = -1;

	IF_OPENMPI(host.Type_get_envelope(type, nr, nr + 1, nr + 2, &combiner),
		   host.Type_get_envelope_c(type, nr, nr + 1, nr + 2, nr + 3,
					    &combiner));
	return combiner;
}

/* Gets the inner type of a type that has one, and at most one count. */
static int get_inner(handle type, handle *inner)
{
	intptr_t address;
	int count;

	return IF_OPENMPI(
		host.Type_get_contents(type, 1, 1, 1, &count, &address, inner),
		host.Type_get_contents_c(type, 1, 1, 1, 1, &count, &address,
					 &(int64_t){ 0 }, inner));
}

/*
 * A type without gaps may still reorder its bytes, so only repetitions of a
 * named type qualify. @ours says that get_inner() made the handle.
 */
static bool is_in_order(handle type, bool ours)
{
	int combiner = combiner_of(type);
	bool in_order;
	handle inner;

	if (combiner == ABI_COMBINER_NAMED)
		return true;
	in_order = (combiner == ABI_COMBINER_DUP ||
		    combiner == ABI_COMBINER_CONTIGUOUS) &&
		   !get_inner(type, &inner) && is_in_order(inner, true);
	if (ours && (combiner < ABI_COMBINER_F90_REAL ||
		     combiner > ABI_COMBINER_F90_INTEGER))
		host.Type_free(&type);
	return in_order;
}

bool layout_ask_host(handle type, struct layout *layout)
{
	int64_t lower;

	if (!type || type == host.type_null ||
	    host.Type_size_x(type, &layout->size) ||
	    host.Type_get_extent_x(type, &lower, &layout->extent))
		return false;
	predefined_learn(predefined_find(type));
	layout->type = type;
	layout->dense = !lower && layout->size == layout->extent &&
			is_in_order(type, false);
	return true;
}

void layout_bounds(const struct layout *layout, int64_t count, int64_t *start,
		   int64_t *end)
{
	int64_t last = (count - 1) * layout->extent, span = layout->size;

	*start = 0;
	if (!layout->dense)
		host.Type_get_true_extent_x(layout->type, start, &span);
	*end = *start + span + (last > 0 ? last : 0);
	*start += last < 0 ? last : 0;
}

int type_of_bytes(int64_t size, handle *type)
{
	const int counts[] = { size / SLAB, size % SLAB };
	const intptr_t offsets[] = { 0, size - size % SLAB };
	handle parts[] = { 0, host.byte };
	int err = host.Type_contiguous(SLAB, host.byte, &parts[0]);

	if (err)
		return err;
	err = host.Type_create_struct(2, counts, offsets, parts, type);
	host.Type_free(&parts[0]);
	return err ?: host.Type_commit(type);
}

/* MPI_Pack counts bytes in an int, but a collective of one rank can copy more. */
static int convert_huge(char *user, handle type, char *packed, int64_t size,
			bool pack)
{
	handle bytes;
	int err = type_of_bytes(size, &bytes);

	if (err)
		return err;
	err = pack ? host.Allgather(user, 1, type, packed, 1, bytes,
				    host.self) :
		     host.Allgather(packed, 1, bytes, user, 1, type, host.self);
	host.Type_free(&bytes);
	return err;
}

static int convert_some(char *user, int count, handle type, char *packed,
			int bytes, bool pack, handle comm)
{
	int position = 0;

	return pack ? host.Pack(user, count, type, packed, bytes, &position,
				comm) :
		      host.Unpack(packed, bytes, &position, user, count, type,
				  comm);
}

/* MPICH refuses to pack at MPI_BOTTOM, so the same data gets another origin. */
static int convert_absolute(int count, handle type, char *packed, int bytes,
			    bool pack, handle comm)
{
	const intptr_t back = -(intptr_t)packed;
	handle moved;
	int err = host.Type_create_struct(1, &count, &back, &type, &moved);

	if (err)
		return err;
	err = host.Type_commit(&moved) ?:
		      convert_some(packed, 1, moved, packed, bytes, pack, comm);
	host.Type_free(&moved);
	return err;
}

/* All families pack to the bare bytes, so one rank may pack and another not. */
static int convert(const struct data *data, bool pack, handle comm)
{
	const struct layout *layout = &data->layout;
	int64_t step = INT_MAX / layout->size ?: 1;
	int err = 0;

	if (layout->dense) {
		memcpy(pack ? data->ptr : data->user,
		       pack ? data->user : data->ptr, data->bytes);
		return 0;
	}
	for (int64_t done = 0; !err && done < data->count; done += step) {
		char *user =
			(char *)((uintptr_t)data->user + done * layout->extent);
		char *packed = (char *)data->ptr + done * layout->size;
		int64_t count = min_size(step, data->count - done);
		int64_t bytes = count * layout->size;

		if (bytes > INT_MAX)
			err = convert_huge(user, layout->type, packed, bytes,
					   pack);
		else if (!user)
			err = convert_absolute(count, layout->type, packed,
					       bytes, pack, comm);
		else
			err = convert_some(user, count, layout->type, packed,
					   bytes, pack, comm);
	}
	return err;
}

int data_stage(struct data *data)
{
	void *ptr;

	if (data->staged || !data->bytes)
		return 0;
	ptr = malloc(data->bytes + DATA_SLACK);
	if (!ptr)
		return -ENOMEM;
	memset((char *)ptr + data->bytes, 0, DATA_SLACK);
	data->ptr = ptr;
	data->staged = true;
	return 0;
}

/* A derived type holds a reference on its parts. A duplicate would copy attributes. */
int data_hold_type(struct data *data)
{
	handle type = data->layout.type;

	if (data->holder || !type || predefined_find(type)->kind)
		return 0;
	return host.Type_contiguous(1, type, &data->holder);
}

int data_pack(const struct data *data, handle comm)
{
	return convert(data, true, comm);
}

int data_unpack(const struct data *data, handle comm)
{
	return convert(data, false, comm);
}

int data_keep_rest(struct data *data, const size_t *taken, int nr, handle comm)
{
	size_t block = data->bytes / nr;
	struct data old = *data;
	int err = 0;

	old.staged = false;
	old.holder = 0;
	for (int i = 0; !err && i < nr; i++) {
		size_t start = i * block + taken[i];

		if (taken[i] >= block)
			continue;
		if (!old.staged)
			err = data_stage(&old) ?: data_pack(&old, comm);
		if (!err)
			memcpy((char *)data->ptr + start,
			       (char *)old.ptr + start, block - taken[i]);
	}
	data_close(&old);
	return err;
}
