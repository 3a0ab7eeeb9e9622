// SPDX-License-Identifier: MIT
/* Running a function on a larger stack; see stack.h. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/util.h"
#include "mpi/setup/stack.h"

#define STACK_BYTES MIB

/* makecontext() passes only ints. */
static __thread struct {
	void (*function)(void *arg);
	void *arg;
} pending;

static void call_pending(void)
{
	pending.function(pending.arg);
}

/* The main thread's stack grows, and asking for its size would read /proc. */
static bool has_small_stack(void)
{
	size_t size = STACK_BYTES;
	pthread_attr_t attr;

	if (syscall(SYS_gettid) != getpid() &&
	    !pthread_getattr_np(pthread_self(), &attr)) {
		pthread_attr_getstacksize(&attr, &size);
		pthread_attr_destroy(&attr);
	}
	return size < STACK_BYTES;
}

/* The lowest page is the guard. */
static bool call_on(char *stack)
{
	ucontext_t caller, callee;

	if (mprotect(stack, getpagesize(), PROT_NONE) || getcontext(&callee))
		return false;
	callee.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES };
	callee.uc_link = &caller;
	makecontext(&callee, call_pending, 0);
	return !swapcontext(&caller, &callee);
}

void call_with_stack(void (*function)(void *arg), void *arg)
{
	void *stack = MAP_FAILED;

	pending.function = function;
	pending.arg = arg;
	if (has_small_stack())
		stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (stack == MAP_FAILED || !call_on(stack))
		function(arg);
	if (stack != MAP_FAILED)
		munmap(stack, STACK_BYTES);
}
