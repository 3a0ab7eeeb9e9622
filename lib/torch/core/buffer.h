/* SPDX-License-Identifier: MIT */
/* A Python object's memory, held for the length of an operation. */
#ifndef ZCOLL_PYTHON_BUFFER_H
#define ZCOLL_PYTHON_BUFFER_H

#include "module.h"

enum kind {
	KIND_NUMBER,
	KIND_BOOL,
	KIND_COMPLEX,
	KIND_OPAQUE, /* moved as bytes, and never reduced */
};

/**
 * struct buffer - all zeros if it holds nothing
 * @view: of an object with the buffer protocol
 * @capsule: or of one with DLPack
 * @ptr: the first element
 * @count: elements, as Python counts them
 * @parts: how many of the library's elements make one of those
 * @type: of the library's elements
 * @kind: of Python's
 * @code: tells DLPack's opaque types apart, as the view's format does the others
 * @read_only: its owner forbids writes, or would not see them
 */
struct buffer {
	Py_buffer view;
	PyObject *capsule;
	char *ptr;
	size_t count;
	size_t parts;
	enum zcoll_type type;
	enum kind kind;
	int code;
	bool read_only;
};

/* @which names it in messages. Even on failure it needs buffer_put(). */
int buffer_get(struct buffer *buffer, PyObject *object, bool writable,
	       const char *op, const char *which);
void buffer_put(struct buffer *buffer);

bool buffer_same_elements(const struct buffer *a, const struct buffer *b);

/* For dlpack.c. Elements of @bytes that fit no type of the library are opaque. */
enum number {
	NUMBER_SIGNED,
	NUMBER_UNSIGNED,
	NUMBER_FLOAT,
	NUMBER_COMPLEX,
	NUMBER_BOOL,
	NUMBER_OTHER,
};

void buffer_set_element(struct buffer *buffer, enum number number,
			size_t bytes);

/* Returns whether the tensor is contiguous, or -1. */
int dlpack_get(struct buffer *buffer, PyObject *object, const char *op,
	       const char *which);

#endif /* ZCOLL_PYTHON_BUFFER_H */
