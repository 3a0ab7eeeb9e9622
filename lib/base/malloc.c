// SPDX-License-Identifier: MIT
/* The allocator wrappers and their cache of small blocks; see malloc.h. */
#include <malloc.h>
#include <string.h>

#include "base/lock.h"
#include "base/malloc.h"

/* Cached blocks are aligned to a cache line, and are 64 bytes to 64 KiB long. */
#define NR_CLASSES 11
#define LARGEST (CACHE_LINE << (NR_CLASSES - 1))
#define CLASS_BYTES (512 * KIB)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Weak, for a link without --wrap. Nothing here is called then. */
void *__real_malloc(size_t size) __attribute__((weak));
void *__real_calloc(size_t nr, size_t size) __attribute__((weak));
void *__real_aligned_alloc(size_t align, size_t size) __attribute__((weak));
void *__real_realloc(void *ptr, size_t size) __attribute__((weak));
void __real_free(void *ptr) __attribute__((weak));

void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t nr, size_t size);
void *__wrap_aligned_alloc(size_t align, size_t size);
void *__wrap_realloc(void *ptr, size_t size);
void *__wrap_reallocarray(void *ptr, size_t nr, size_t size);
char *__wrap_strdup(const char *text);
void __wrap_free(void *ptr);

/**
 * struct class - a cache of free blocks that have at least a given size
 * @busy: guards the rest. Nobody waits for it, so it needs no care in a fork.
 * @first: each block starts with a pointer to the next
 * @bytes: the number of blocks times the size of the class
 */
static struct class
{
	bool busy;
	void **first;
	size_t bytes;
} ALIGNED(CACHE_LINE) classes[NR_CLASSES];

static bool try_class(struct class *class)
{
	return !__atomic_exchange_n(&class->busy, true, __ATOMIC_ACQUIRE);
}

static void *pop(unsigned int index)
{
	struct class *class = &classes[index];
	void **block;

	if (!try_class(class))
		return NULL;
	block = class->first;
	if (block) {
		class->first = *block;
		class->bytes -= CACHE_LINE << index;
	}
	store_release(&class->busy, false);
	return block;
}

static bool push(unsigned int index, void **block)
{
	struct class *class = &classes[index];
	bool room;

	if (!try_class(class))
		return false;
	room = class->bytes < CLASS_BYTES;
	if (room) {
		*block = class->first;
		class->first = block;
		class->bytes += CACHE_LINE << index;
	}
	store_release(&class->busy, false);
	return room;
}

/* The last class whose size is at most @size, which is a cache line or more. */
static unsigned int class_below(size_t size)
{
	return 63 - __builtin_clzll(size / CACHE_LINE);
}

#define without_signals(call)            \
	({                               \
		void *result_;           \
                                         \
		zcoll_signals_block();   \
		result_ = (call);        \
		zcoll_signals_restore(); \
		result_;                 \
	})

static void *get_small(size_t size)
{
	unsigned int index = size <= CACHE_LINE ? 0 : class_below(size - 1) + 1;

	return pop(index) ?:
			    without_signals(__real_aligned_alloc(
				    CACHE_LINE, CACHE_LINE << index));
}

static void release(void *ptr)
{
	zcoll_signals_block();
	__real_free(ptr);
	zcoll_signals_restore();
}

void *__wrap_malloc(size_t size)
{
	return size <= LARGEST ? get_small(size) :
				 without_signals(__real_malloc(size));
}

void *__wrap_calloc(size_t nr, size_t size)
{
	size_t bytes;
	void *ptr;

	if (__builtin_mul_overflow(nr, size, &bytes) || bytes > LARGEST)
		return without_signals(__real_calloc(nr, size));
	ptr = get_small(bytes);
	return ptr ? memset(ptr, 0, bytes) : NULL;
}

void *__wrap_aligned_alloc(size_t align, size_t size)
{
	if (align <= CACHE_LINE && size <= LARGEST)
		return get_small(size);
	return without_signals(__real_aligned_alloc(align, size));
}

void *__wrap_realloc(void *ptr, size_t size)
{
	return without_signals(__real_realloc(ptr, size));
}

void *__wrap_reallocarray(void *ptr, size_t nr, size_t size)
{
	size_t bytes;

	if (__builtin_mul_overflow(nr, size, &bytes))
		bytes = SIZE_MAX;
	return __wrap_realloc(ptr, bytes);
}

char *__wrap_strdup(const char *text)
{
	size_t size = strlen(text) + 1;
	char *copy = __wrap_malloc(size);

	return copy ? memcpy(copy, text, size) : NULL;
}

void __wrap_free(void *ptr)
{
	size_t size;

	if (!ptr)
		return;
	size = malloc_usable_size(ptr);
	if ((uintptr_t)ptr % CACHE_LINE || size < CACHE_LINE ||
	    size >= 2 * LARGEST || !push(class_below(size), ptr))
		release(ptr);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void zcoll_malloc_trim(void)
{
	void *block;

	zcoll_signals_block();
	for (unsigned int index = 0; index < NR_CLASSES; index++)
		while ((block = pop(index)))
			release(block);
	zcoll_signals_restore();
}
