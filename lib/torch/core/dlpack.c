// SPDX-License-Identifier: MIT
/*
 * Taking an object's memory by DLPack. The layouts and numbers below are those of
 * its ABI, version 1; distributions' headers are older.
 *
 * The capsule is never renamed, so it still owns the tensor, and frees it when we
 * drop it.
 */
#include "buffer.h"

enum {
	DEVICE_CPU = 1,
	DEVICE_CUDA_HOST = 3,
	DEVICE_ROCM_HOST = 11,
};

enum {
	CODE_INT = 0,
	CODE_UINT = 1,
	CODE_FLOAT = 2,
	CODE_BFLOAT = 4,
	CODE_COMPLEX = 5,
	CODE_BOOL = 6,
	CODE_E4M3FN = 10,
	CODE_E5M2 = 12,
};

#define FLAG_READ_ONLY 1U
#define FLAG_COPIED 2U

/* An unversioned capsule starts with this. */
struct tensor {
	char *data;
	int32_t device, device_id;
	int32_t ndim;
	uint8_t code, bits;
	uint16_t lanes;
	int64_t *shape, *strides;
	uint64_t byte_offset;
};

struct versioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(struct versioned *self);
	uint64_t flags;
	struct tensor tensor;
};

static void set_element(struct buffer *buffer, const struct tensor *tensor)
{
	static const enum number numbers[] = {
		[CODE_INT] = NUMBER_SIGNED,   [CODE_UINT] = NUMBER_UNSIGNED,
		[CODE_FLOAT] = NUMBER_FLOAT,  [CODE_FLOAT + 1] = NUMBER_OTHER,
		[CODE_BFLOAT] = NUMBER_OTHER, [CODE_COMPLEX] = NUMBER_COMPLEX,
		[CODE_BOOL] = NUMBER_BOOL,
	};
	size_t bytes = (size_t)tensor->bits * tensor->lanes / 8;
	int code = tensor->lanes == 1 ? tensor->code : UINT8_MAX;

	buffer->code = tensor->code;
	buffer_set_element(buffer,
			   code <= CODE_BOOL ? numbers[code] : NUMBER_OTHER,
			   bytes);
	if (code == CODE_BFLOAT && bytes == 2)
		buffer->type = ZCOLL_BF16;
	else if (code == CODE_E4M3FN && bytes == 1)
		buffer->type = ZCOLL_F8_E4M3;
	else if (code == CODE_E5M2 && bytes == 1)
		buffer->type = ZCOLL_F8_E5M2;
	else
		return;
	buffer->kind = KIND_NUMBER;
	buffer->parts = 1;
}

static const struct tensor *open_capsule(struct buffer *buffer)
{
	static const char name[] = "dltensor_versioned";
	const struct versioned *versioned;

	if (!PyCapsule_IsValid(buffer->capsule, name))
		return PyCapsule_GetPointer(buffer->capsule, "dltensor");
	versioned = PyCapsule_GetPointer(buffer->capsule, name);
	if (versioned->major != 1) {
		PyErr_Format(PyExc_BufferError,
			     "zcoll: DLPack %u is not supported",
			     versioned->major);
		return NULL;
	}
	buffer->read_only = versioned->flags & (FLAG_READ_ONLY | FLAG_COPIED);
	return &versioned->tensor;
}

int dlpack_get(struct buffer *buffer, PyObject *object, const char *op,
	       const char *which)
{
	const struct tensor *tensor;
	bool contiguous = true;
	int64_t count = 1;
	int bits;

	buffer->capsule =
		PyObject_CallFunction(interop.export, "Oss", object, op, which);
	tensor = buffer->capsule ? open_capsule(buffer) : NULL;
	if (!tensor)
		return -1;
	if (tensor->device != DEVICE_CPU &&
	    tensor->device != DEVICE_CUDA_HOST &&
	    tensor->device != DEVICE_ROCM_HOST)
		return fail(
			ValueError,
			"%s: the %s is in a device's memory (DLPack device type %d), not the CPU's",
			op, which, tensor->device);
	bits = tensor->bits * tensor->lanes;
	if (!bits || bits % 8)
		return fail(TypeError, "%s: the %s has elements of %d bits", op,
			    which, bits);
	set_element(buffer, tensor);
	for (int i = tensor->ndim; i--;) {
		if (tensor->strides && tensor->shape[i] != 1 &&
		    tensor->strides[i] != count)
			contiguous = false;
		count *= tensor->shape[i];
	}
	buffer->ptr = tensor->data ? tensor->data + tensor->byte_offset : NULL;
	buffer->count = count;
	return contiguous || !count;
}
