// SPDX-License-Identifier: MIT
/* The table of predefined MPI datatypes and operations. */
#include <pthread.h>

#include "mpi/types.h"

enum kind {
	KIND_NONE,
	KIND_OPAQUE,
	KIND_BYTE,
	KIND_SIGNED,
	KIND_UNSIGNED,
	KIND_INTEGER, /* signed, and MPI gives it no logical operations */
	KIND_BOOLEAN,
	KIND_REAL,
	KIND_COMPLEX,
};

#define NUMBER_OP(name, ...) OP_##name,
enum {
	ABI_OPS(NUMBER_OP)
};

#define ARITHMETIC (BIT(OP_MAX) | BIT(OP_MIN) | BIT(OP_SUM) | BIT(OP_PROD))
#define BITWISE (BIT(OP_BAND) | BIT(OP_BOR) | BIT(OP_BXOR))
#define LOGICAL (BIT(OP_LAND) | BIT(OP_LOR) | BIT(OP_LXOR))

/* Booleans have one true value, whichever it is, so bitwise results are right. */
static const struct {
	uint16_t ops, truth_ops;
} kinds[] = {
	[KIND_BYTE] = { BITWISE, 0 },
	[KIND_SIGNED] = { ARITHMETIC | BITWISE, LOGICAL },
	[KIND_UNSIGNED] = { ARITHMETIC | BITWISE, LOGICAL },
	[KIND_INTEGER] = { ARITHMETIC | BITWISE, 0 },
	[KIND_BOOLEAN] = { LOGICAL, 0 },
	[KIND_REAL] = { ARITHMETIC, 0 },
	[KIND_COMPLEX] = { BIT(OP_SUM), 0 },
};

struct predefined predefined[1 << PREDEFINED_BITS];

static void add(struct predefined entry)
{
	if (entry.handle)
		*predefined_find(entry.handle) = entry;
}

void types_bind(void)
{
#define ADD_TYPE(name, word, constant, its_kind)                        \
	add((struct predefined){ .handle = HOST_HANDLE(word, constant), \
				 .kind = its_kind });
#define ADD_OP(name, word, constant, its_reduction)                     \
	add((struct predefined){ .handle = HOST_HANDLE(word, constant), \
				 .op = BIT(OP_##name),                  \
				 .reduction = its_reduction });
	ABI_OPS(ADD_OP)
	ABI_TYPES(ADD_TYPE)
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

void predefined_learn(struct predefined *type)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int parts = type->kind == KIND_COMPLEX ? 2 : 1, part;
	int64_t size;

	if (!type->kind || load_acquire(&type->size) ||
	    host.Type_size_x(type->handle, &size))
		return;
	part = type_of(type->kind, size / parts);
	pthread_mutex_lock(&lock);
	if (!type->size && part >= 0) {
		type->type = part;
		type->parts = parts;
		type->truth_ops = kinds[type->kind].truth_ops;
		store_release(&type->ops, kinds[type->kind].ops);
	}
	store_release(&type->size, size);
	pthread_mutex_unlock(&lock);
}
