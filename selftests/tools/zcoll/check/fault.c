// SPDX-License-Identifier: MIT
/*
 * Preloaded to break one path, FAULT_PATH, in the workers of zcoll check. FAULT
 * says how. All but the first happen on the last rank only.
 *
 *   bypass  the communicator takes path shm instead
 *   flip    a message has one wrong bit
 *   round   a bf16 sum that is out of place has one wrong bit
 *   stale   once a buffer has been moved by mremap, messages carry its old data
 *   hang    a message never returns
 *   crash   a message kills the process
 *   perish  a message kills the supervisor, and so the worker too
 *   error   a message fails. FAULT_TEXT is printed, and is the error's message
 */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

/* The launcher loads this too, and may have no libzcoll to link against. */
#define REAL(name) ((typeof(&(name)))dlsym(RTLD_NEXT, #name))

static const char *fault = "";
static void *moved, *old_data;

static bool is(const char *name)
{
	return !strcmp(fault, name);
}

int zcoll_init(struct zcoll_comm **comm, const struct zcoll_init_opts *opts)
{
	const char *path = getenv("FAULT_PATH"), *how = getenv("FAULT");
	struct zcoll_init_opts ours = *opts;

	if (path && how && opts->paths && !strcmp(opts->paths, path)) {
		if (!strcmp(how, "bypass"))
			ours.paths = "shm";
		if (opts->rank == opts->nr_ranks - 1)
			fault = how;
	}
	return REAL(zcoll_init)(comm, &ours);
}

void *mremap(void *from, size_t old_len, size_t new_len, int flags, ...)
{
	void *to = NULL;
	va_list args;

	va_start(args, flags);
	if (flags & MREMAP_FIXED)
		to = va_arg(args, void *);
	va_end(args);
	if (is("stale") && to && !moved && (old_data = malloc(new_len))) {
		memcpy(old_data, to, new_len);
		moved = to;
	}
	return REAL(mremap)(from, old_len, new_len, flags, to);
}

/* zcoll check's batch is a receive and a send. */
int zcoll_batch(struct zcoll_comm *comm, const struct zcoll_message *messages,
		size_t nr, const struct zcoll_opts *opts)
{
	struct zcoll_message ours[] = { messages[0], messages[1] };
	int err;

	if (is("hang"))
		pause();
	if (is("crash"))
		raise(SIGKILL);
	if (is("perish") && !kill(getppid(), SIGKILL))
		pause();
	if (is("error")) {
		fprintf(stderr, "%s\n", zcoll_last_error());
		return -EIO;
	}
	if (ours[1].ptr == moved)
		ours[1].ptr = old_data;
	err = REAL(zcoll_batch)(comm, ours, nr, opts);
	if (is("flip"))
		*(char *)ours[0].ptr ^= 2;
	return err;
}

int zcoll_reduce_scatter(struct zcoll_comm *comm, const void *in, void *out,
			 size_t count, enum zcoll_type type,
			 enum zcoll_reduction reduction,
			 const struct zcoll_opts *opts)
{
	bool in_place = out ==
			(const char *)in + REAL(zcoll_rank)(comm) * count * 2;
	int err = REAL(zcoll_reduce_scatter)(comm, in, out, count, type,
					     reduction, opts);

	if (is("round") && type == ZCOLL_BF16 && !in_place)
		*(char *)out ^= 1;
	return err;
}

const char *zcoll_last_error(void)
{
	return is("error") ? getenv("FAULT_TEXT") : REAL(zcoll_last_error)();
}
