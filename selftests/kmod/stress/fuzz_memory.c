// SPDX-License-Identifier: MIT
/* The fuzzer's changes to its address space. */
#include <string.h>
#include <sys/wait.h>

#include "fuzz.h"

static void renew(char *start, size_t length)
{
	int kind = one_in(3) ? MAP_SHARED : MAP_PRIVATE;

	must(mmap(start, length, PROT_RW, kind | MAP_ANONYMOUS | MAP_FIXED, -1,
		  0) == start);
}

/* With luck it is a huge page, of which the rest is cut off. */
void fuzz_arena_open(void)
{
	renew(ARENA, HUGE_PAGE);
	if (one_in(4))
		madvise(ARENA, HUGE_PAGE, MADV_HUGEPAGE);
	ARENA[0] = 1;
	munmap(ARENA + ARENA_PAGES * PAGE, HUGE_PAGE - ARENA_PAGES * PAGE);
}

static void disturb(char *start, size_t length, char *elsewhere)
{
	static const int advice[] = { MADV_DONTNEED, MADV_FREE,
				      MADV_REMOVE,   MADV_PAGEOUT,
				      MADV_DOFORK,   MADV_WIPEONFORK };

	switch (below(4)) {
	case 0:
		munmap(start, length);
		break;
	case 1:
		mprotect(start, length, (int)below(8));
		break;
	case 2:
		madvise(start, length, any_of(advice));
		break;
	default:
		mremap(start, length, one_in(4) ? 4 * PAGE : length,
		       MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere);
	}
}

void fuzz_arena(int context)
{
	char *start = ARENA + below(ARENA_PAGES - 4) * PAGE;
	size_t length = (1 + below(4)) * PAGE;

	disturb(start, length, ARENA + below(ARENA_PAGES - 4) * PAGE);
	fuzz_region(context);
	renew(start, length);
	memset(start, (int)below(256), length);
}

void fuzz_view(int context)
{
	struct known_region region = any_of(near(any_context())->regions);
	struct zcoll_populate arg = { .addr = (uintptr_t)VIEW(below(NR_KNOWN)),
				      .length = region.length };
	char *view = (char *)(uintptr_t)arg.addr;
	size_t offset = below(region.length ?: 1) & -PAGE;

	if (mmap(view, region.length + one_in(20) * PAGE,
		 one_in(10) ? (int)below(8) : PROT_READ,
		 (one_in(20) ? MAP_PRIVATE : MAP_SHARED) | MAP_FIXED, DOMAIN_FD,
		 (off_t)region.id) == MAP_FAILED)
		return;
	if (one_in(2))
		fuzz_command(context, ZCOLL_IOC_POPULATE, &arg, sizeof(arg));
	if (one_in(2))
		disturb(view + offset, PAGE,
			VIEW(below(NR_KNOWN)) + below(4) * PAGE);
	if (one_in(2))
		fuzz_region(context);
	/* So that whatever it shows is searched for the bystander's data. */
	memcpy(ARENA + below(ARENA_PAGES) * PAGE, view + offset, 256);
}

/* A child has the descriptors, but none of their rights. */
void fuzz_fork(int context)
{
	struct zcoll_query ask = { .size = sizeof(ask) };
	pid_t pid = fork();

	if (!pid)
		_exit(command(CONTEXT_FD(context), ZCOLL_IOC_QUERY, &ask) !=
		      -EPERM);
	must(pid > 0 && !reap(pid));
}
