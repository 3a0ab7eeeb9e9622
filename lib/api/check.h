/* SPDX-License-Identifier: MIT */
/* Argument checks that the entry points share. @op names the caller. */
#ifndef ZCOLL_API_CHECK_H
#define ZCOLL_API_CHECK_H

#include "comm/lifecycle.h"

/* More than any address space, and little enough that no size overflows. */
#define ZCOLL_MAX_BUFFER_BYTES (SIZE_MAX >> 8)

static inline int zcoll_check_comm(const char *op,
				   const struct zcoll_comm *comm)
{
	if (unlikely(!comm))
		return zcoll_error(-EINVAL, "%s: the communicator is NULL", op);
	if (unlikely(!comm->node))
		return zcoll_error(
			-EINVAL,
			"%s: the communicator is destroyed, or belongs to the process that this one was forked from",
			op);
	return 0;
}

static inline int zcoll_check_type(const char *op, enum zcoll_type type)
{
	if (unlikely((unsigned int)type >= ZCOLL_NR_TYPES))
		return zcoll_error(-EINVAL, "%s: %d is not a type", op, type);
	return 0;
}

static inline int zcoll_check_pointer(const char *op, const char *what,
				      const void *ptr)
{
	return ptr ? 0 : zcoll_error(-EINVAL, "%s: %s is NULL", op, what);
}

/* Sets *@result to NULL, unless it is NULL itself. */
#define zcoll_check_result(op, result)   \
	((result) ?                      \
		 (*(result) = NULL, 0) : \
		 zcoll_error(-EINVAL, "%s: the result pointer is NULL", op))

#define zcoll_count_too_large(op, count)                                    \
	zcoll_error(-EINVAL, "%s: count %zu is more than any buffer holds", \
		    op, count)

/* @count elements of a valid @type at @ptr. @which is "input", say. */
static inline int zcoll_check_buffer(const char *op, const char *which,
				     const void *ptr, size_t count,
				     enum zcoll_type type)
{
	size_t align = (size_t)1 << zcoll_type_shift(type);

	if (unlikely(count > ZCOLL_MAX_BUFFER_BYTES >> zcoll_type_shift(type)))
		return zcoll_count_too_large(op, count);
	if (unlikely(count && !ptr))
		return zcoll_error(-EINVAL, "%s: the %s buffer is NULL", op,
				   which);
	if (unlikely(count && ((uintptr_t)ptr & (align - 1))))
		return zcoll_error(
			-EINVAL,
			"%s: the %s buffer %p is misaligned: %s needs a multiple of %zu",
			op, which, ptr, zcoll_type_name(type), align);
	return 0;
}

int zcoll_check_meta(const char *op, const struct zcoll_meta *meta, size_t nr);

/*
 * Makes our own copy of the caller's options, which may be NULL, checks what
 * all operations have in common, and fills in @options from them.
 */
int zcoll_take_opts(const char *op, const struct zcoll_comm *comm,
		    const struct zcoll_opts *user, struct zcoll_opts *opts,
		    struct zcoll_op_options *options);

/*
 * Copies a caller's size-prefixed structure, which may be NULL, older or newer,
 * into ours of @size bytes. What it lacks is zero.
 */
int zcoll_copy_in(const char *op, void *ours, size_t size, const void *theirs);

/*
 * Copies our structure to the caller's. Fields that we lack become zero, and
 * the caller's size is kept.
 */
int zcoll_copy_out(const char *op, void *theirs, const void *ours, size_t size);

#endif /* ZCOLL_API_CHECK_H */
