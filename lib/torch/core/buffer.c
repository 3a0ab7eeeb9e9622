// SPDX-License-Identifier: MIT
/* Taking an object's memory by the buffer protocol, and checking it. */
#include "buffer.h"

/* Marks of byte order in a format. */
#define NATIVE (PY_LITTLE_ENDIAN ? "@=^<" : "@=^>!")
#define SWAPPED (PY_LITTLE_ENDIAN ? ">!" : "<")

void buffer_set_element(struct buffer *buffer, enum number number, size_t bytes)
{
	static const struct {
		enum number number;
		size_t bytes, parts;
		enum zcoll_type type;
		enum kind kind;
	} known[] = {
		{ NUMBER_FLOAT, 8, 1, ZCOLL_F64, KIND_NUMBER },
		{ NUMBER_FLOAT, 4, 1, ZCOLL_F32, KIND_NUMBER },
		{ NUMBER_FLOAT, 2, 1, ZCOLL_F16, KIND_NUMBER },
		{ NUMBER_SIGNED, 8, 1, ZCOLL_I64, KIND_NUMBER },
		{ NUMBER_SIGNED, 4, 1, ZCOLL_I32, KIND_NUMBER },
		{ NUMBER_SIGNED, 2, 1, ZCOLL_I16, KIND_NUMBER },
		{ NUMBER_SIGNED, 1, 1, ZCOLL_I8, KIND_NUMBER },
		{ NUMBER_UNSIGNED, 8, 1, ZCOLL_U64, KIND_NUMBER },
		{ NUMBER_UNSIGNED, 4, 1, ZCOLL_U32, KIND_NUMBER },
		{ NUMBER_UNSIGNED, 2, 1, ZCOLL_U16, KIND_NUMBER },
		{ NUMBER_UNSIGNED, 1, 1, ZCOLL_U8, KIND_NUMBER },
		{ NUMBER_BOOL, 1, 1, ZCOLL_U8, KIND_BOOL },
		{ NUMBER_COMPLEX, 16, 2, ZCOLL_F64, KIND_COMPLEX },
		{ NUMBER_COMPLEX, 8, 2, ZCOLL_F32, KIND_COMPLEX },
		{ NUMBER_COMPLEX, 4, 2, ZCOLL_F16, KIND_COMPLEX },
	};

	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++) {
		if (known[i].number == number && known[i].bytes == bytes) {
			buffer->parts = known[i].parts;
			buffer->type = known[i].type;
			buffer->kind = known[i].kind;
			return;
		}
	}
	buffer->parts = bytes;
	buffer->type = ZCOLL_U8;
	buffer->kind = KIND_OPAQUE;
}

static enum number number_of(const char *format)
{
	if (*format && strchr(NATIVE, *format))
		format++;
	if (!*format)
		return NUMBER_OTHER;
	if (format[1])
		return format[0] == 'Z' && !format[2] &&
				       strchr("efd", format[1]) ?
			       NUMBER_COMPLEX :
			       NUMBER_OTHER;
	if (strchr("dfe", *format))
		return NUMBER_FLOAT;
	if (strchr("liqhbn", *format))
		return NUMBER_SIGNED;
	if (strchr("BLIQHN", *format))
		return NUMBER_UNSIGNED;
	if (strchr("FD", *format))
		return NUMBER_COMPLEX;
	return *format == '?' ? NUMBER_BOOL : NUMBER_OTHER;
}

/* The names of a record's fields stand between colons. */
static bool format_has(const char *format, const char *codes)
{
	for (bool in_name = false; *format; format++) {
		if (*format == ':')
			in_name = !in_name;
		else if (!in_name && strchr(codes, *format))
			return true;
	}
	return false;
}

/* Returns whether the view is contiguous, or -1. */
static int view_get(struct buffer *buffer, PyObject *object, const char *op,
		    const char *which)
{
	Py_buffer *view = &buffer->view;
	const char *format;

	if (PyObject_GetBuffer(object, view, PyBUF_FULL_RO)) {
		view->obj = NULL;
		return -1;
	}
	format = view->format ?: "B";
	buffer_set_element(buffer, number_of(format), view->itemsize ?: 1);
	if (buffer->kind == KIND_OPAQUE && format_has(format, "O"))
		return fail(
			TypeError,
			"%s: the %s holds Python objects: use the calls that end in _object",
			op, which);
	if (buffer->kind == KIND_OPAQUE && format_has(format, SWAPPED))
		return fail(ValueError,
			    "%s: the %s is byte-swapped (its format is '%s')",
			    op, which, format);
	buffer->ptr = view->buf;
	buffer->count = view->len / (view->itemsize ?: 1);
	buffer->read_only = view->readonly;
	return PyBuffer_IsContiguous(view, 'C');
}

int buffer_get(struct buffer *buffer, PyObject *object, bool writable,
	       const char *op, const char *which)
{
	int contiguous = PyObject_CheckBuffer(object) ?
				 view_get(buffer, object, op, which) :
				 dlpack_get(buffer, object, op, which);

	if (contiguous < 0)
		return -1;
	if (!contiguous)
		return fail(ValueError,
			    "%s: the %s is not contiguous in C order", op,
			    which);
	if (writable && buffer->read_only)
		return fail(ValueError, "%s: the %s is read-only", op, which);
	return 0;
}

void buffer_put(struct buffer *buffer)
{
	if (buffer->view.obj)
		PyBuffer_Release(&buffer->view);
	Py_CLEAR(buffer->capsule);
}

bool buffer_same_elements(const struct buffer *a, const struct buffer *b)
{
	if (a->type != b->type || a->kind != b->kind || a->parts != b->parts)
		return false;
	return a->kind != KIND_OPAQUE ||
	       (a->code == b->code &&
		!strcmp(a->view.format ?: "", b->view.format ?: ""));
}
