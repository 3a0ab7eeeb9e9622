// SPDX-License-Identifier: MIT
/* Fibers, with the annotations that sanitizers need. */
#include <stdlib.h>
#include <sys/mman.h>

#include "async/fiber.h"
#include "async/stack_switch.h"

/* A user's reduction function also runs on this stack. */
#define STACK_BYTES (512 * KIB)
#define GUARD_BYTES (64 * KIB)

/*
 * A program may be sanitized when the library is not, so these are looked for
 * at run time.
 */
#define WEAK __attribute__((weak, visibility("default")))
/* NOLINTBEGIN(bugprone-reserved-identifier) */
WEAK void *__tsan_get_current_fiber(void);
WEAK void *__tsan_create_fiber(unsigned int flags);
WEAK void __tsan_destroy_fiber(void *fiber);
WEAK void __tsan_switch_to_fiber(void *fiber, unsigned int flags);
WEAK void __sanitizer_start_switch_fiber(void **save, const void *bottom,
					 size_t size);
WEAK void __sanitizer_finish_switch_fiber(void *save, const void **old_bottom,
					  size_t *old_size);
/* NOLINTEND(bugprone-reserved-identifier) */

/* One side of a switch. @stack, @size and @tsan are for the sanitizers. */
struct place {
	void *position;
	const void *stack;
	size_t size;
	void *tsan;
};

/* @job is NULL between jobs. */
struct zcoll_fiber {
	struct place inside;
	struct place outside;
	char *memory;
	void (*job)(void *arg);
	void *arg;
};

/* Tells a new fiber which it is, since its entry has no argument. */
static __thread struct zcoll_fiber *resumed;

static __attribute__((no_sanitize("address", "thread"))) void
switch_to(struct place *to, struct place *from)
{
	void *save = NULL;

	if (__sanitizer_start_switch_fiber)
		__sanitizer_start_switch_fiber(&save, to->stack, to->size);
	if (__tsan_switch_to_fiber)
		__tsan_switch_to_fiber(to->tsan, 0);
	zcoll_stack_switch(&from->position, to->position);
	if (__sanitizer_finish_switch_fiber)
		__sanitizer_finish_switch_fiber(save, &to->stack, &to->size);
}

static void serve_jobs(void)
{
	struct zcoll_fiber *fiber = resumed;

	if (__sanitizer_finish_switch_fiber)
		__sanitizer_finish_switch_fiber(NULL, &fiber->outside.stack,
						&fiber->outside.size);
	for (;;) {
		fiber->job(fiber->arg);
		fiber->job = NULL;
		zcoll_fiber_pause(fiber);
	}
}

struct zcoll_fiber *zcoll_fiber_create(void)
{
	struct zcoll_fiber *fiber = calloc(1, sizeof(*fiber));

	if (!fiber)
		return NULL;
	fiber->memory = mmap(NULL, GUARD_BYTES + STACK_BYTES,
			     PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (fiber->memory == MAP_FAILED) {
		free(fiber);
		return NULL;
	}
	/* This splits the mapping, so it can fail at the limit on mappings. */
	if (mprotect(fiber->memory, GUARD_BYTES, PROT_NONE)) {
		munmap(fiber->memory, GUARD_BYTES + STACK_BYTES);
		free(fiber);
		return NULL;
	}
	fiber->inside.stack = fiber->memory + GUARD_BYTES;
	fiber->inside.size = STACK_BYTES;
	if (__tsan_create_fiber)
		fiber->inside.tsan = __tsan_create_fiber(0);
	fiber->inside.position = zcoll_stack_prepare(
		fiber->memory + GUARD_BYTES + STACK_BYTES, serve_jobs);
	return fiber;
}

void zcoll_fiber_destroy(struct zcoll_fiber *fiber)
{
	if (__tsan_destroy_fiber)
		__tsan_destroy_fiber(fiber->inside.tsan);
	munmap(fiber->memory, GUARD_BYTES + STACK_BYTES);
	free(fiber);
}

void zcoll_fiber_assign(struct zcoll_fiber *fiber, void (*job)(void *arg),
			void *arg)
{
	fiber->job = job;
	fiber->arg = arg;
}

bool zcoll_fiber_resume(struct zcoll_fiber *fiber)
{
	if (__tsan_get_current_fiber)
		fiber->outside.tsan = __tsan_get_current_fiber();
	resumed = fiber;
	switch_to(&fiber->inside, &fiber->outside);
	return fiber->job;
}

void zcoll_fiber_pause(struct zcoll_fiber *fiber)
{
	switch_to(&fiber->outside, &fiber->inside);
}
