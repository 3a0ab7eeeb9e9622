// SPDX-License-Identifier: MIT
/* The table of predefined MPI datatypes and operations. */
#include <pthread.h>
#include <string.h>

#include "mpi/types.h"

#define NUMBER_OP(name, ...) OP_##name,
enum {
	ABI_OPS(NUMBER_OP)
};

#define ARITHMETIC (BIT(OP_MAX) | BIT(OP_MIN) | BIT(OP_SUM) | BIT(OP_PROD))
#define BITWISE (BIT(OP_BAND) | BIT(OP_BOR) | BIT(OP_BXOR))
#define LOGICAL (BIT(OP_LAND) | BIT(OP_LOR) | BIT(OP_LXOR))
#define LOCATING (BIT(OP_MINLOC) | BIT(OP_MAXLOC))

/* Booleans have one true value, whichever it is, so bitwise results are right. */
static const struct {
	uint16_t ops, truth_ops, host_ops;
} kinds[] = {
	[KIND_BYTE] = { BITWISE, 0, 0 },
	[KIND_SIGNED] = { ARITHMETIC | BITWISE, LOGICAL, 0 },
	[KIND_UNSIGNED] = { ARITHMETIC | BITWISE, LOGICAL, 0 },
	[KIND_INTEGER] = { ARITHMETIC | BITWISE, 0, 0 },
	[KIND_BOOLEAN] = { LOGICAL, 0, 0 },
	[KIND_REAL] = { ARITHMETIC, 0, 0 },
	[KIND_HALF] = { ARITHMETIC, 0, 0 },
	[KIND_BFLOAT] = { ARITHMETIC, 0, 0 },
	[KIND_COMPLEX] = { BIT(OP_SUM), 0, BIT(OP_PROD) },
	[KIND_LONG_DOUBLE] = { .host_ops = ARITHMETIC },
	[KIND_LONG_COMPLEX] = { .host_ops = BIT(OP_SUM) | BIT(OP_PROD) },
	[KIND_PAIR] = { .host_ops = LOCATING },
	[KIND_LONG_PAIR] = { .host_ops = LOCATING },
};

struct predefined predefined[1 << PREDEFINED_BITS];

static void add(struct predefined entry)
{
	if (entry.handle)
		*predefined_find(entry.handle) = entry;
}

void types_bind(void)
{
#define ADD_TYPE(name, word, mpich, standard, its_kind)                        \
	add((struct predefined){ .handle = HOST_HANDLE(word, mpich, standard), \
				 .kind = its_kind });
#define ADD_OP(name, word, mpich, standard, its_reduction)                     \
	add((struct predefined){ .handle = HOST_HANDLE(word, mpich, standard), \
				 .op = BIT(OP_##name),                         \
				 .reduction = its_reduction });
	ABI_OPS(ADD_OP)
	ABI_TYPES(ADD_TYPE)
	ABI_HALF_TYPES(ADD_TYPE)
}

/* The enum zcoll_type, or -1. */
static int type_of(enum kind kind, int64_t size)
{
	bool is_signed = kind == KIND_SIGNED || kind == KIND_INTEGER;

	if (kind == KIND_REAL || kind == KIND_COMPLEX)
		return size == 4 ? ZCOLL_F32 : size == 8 ? ZCOLL_F64 : -1;
	switch (size) {
	case 1:
		return is_signed ? ZCOLL_I8 : ZCOLL_U8;
	case 2:
		return is_signed ? ZCOLL_I16 : ZCOLL_U16;
	case 4:
		return is_signed ? ZCOLL_I32 : ZCOLL_U32;
	case 8:
		return is_signed ? ZCOLL_I64 : ZCOLL_U64;
	}
	return -1;
}

static bool is_bfloat(handle type)
{
	char name[ABI_MAX_OBJECT_NAME] = "";

	host.Type_get_name(type, name, &(int){ 0 });
	return strstr(name, "_BF");
}

void predefined_learn(struct predefined *type)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int parts = type->kind == KIND_COMPLEX ||
				    type->kind == KIND_LONG_COMPLEX ?
			    2 :
			    1,
	    part;
	int64_t size, lower, extent, span;

	if (!type->kind || load_acquire(&type->extent) ||
	    host.Type_size_x(type->handle, &size) ||
	    host.Type_get_extent_x(type->handle, &lower, &extent) ||
	    host.Type_get_true_extent_x(type->handle, &lower, &span))
		return;
	if (type->kind == KIND_HALF)
		part = size == 2 ? ZCOLL_F16 : -1;
	else if (type->kind == KIND_BFLOAT)
		part = size == 2 && is_bfloat(type->handle) ? ZCOLL_BF16 : -1;
	else
		part = type_of(type->kind, size / parts);
	pthread_mutex_lock(&lock);
	if (!type->extent && extent) {
		type->type = part;
		type->parts = parts;
		type->span = span;
		type->truth_ops = part < 0 ? 0 : kinds[type->kind].truth_ops;
		type->host_ops = kinds[type->kind].host_ops;
		store_release(&type->ops, part < 0 ? 0 : kinds[type->kind].ops);
		store_release(&type->size, size == extent ? size : 0);
		store_release(&type->extent, extent);
	}
	pthread_mutex_unlock(&lock);
}
