// SPDX-License-Identifier: MIT
/* Sorts the address ranges of a call's buffers, and finds any that overlap. */
#include <inttypes.h>

#include "api/coll/overlap.h"
#include "base/error.h"

#define DIGIT_BITS 8
#define DIGITS BIT(DIGIT_BITS)
/* Below this many, a pass over all digits costs more than insertion. */
#define RADIX_MIN 32

static void sort_by_insertion(struct zcoll_interval *at, size_t nr)
{
	for (size_t i = 1; i < nr; i++) {
		struct zcoll_interval range = at[i];
		size_t j = i;

		for (; j && at[j - 1].start > range.start; j--)
			at[j] = at[j - 1];
		at[j] = range;
	}
}

static void sort_by_digit(struct zcoll_interval *to,
			  const struct zcoll_interval *from, size_t nr,
			  unsigned int shift)
{
	size_t next[DIGITS] = { 0 }, total = 0;

	for (size_t i = 0; i < nr; i++)
		next[(from[i].start >> shift) % DIGITS]++;
	for (size_t digit = 0; digit < DIGITS; digit++) {
		total += next[digit];
		next[digit] = total - next[digit];
	}
	for (size_t i = 0; i < nr; i++)
		to[next[(from[i].start >> shift) % DIGITS]++] = from[i];
}

/* A radix sort on the bits that vary. qsort() is slower, and calls malloc(). */
static void sort(struct zcoll_intervals *ranges, struct zcoll_interval **spare)
{
	uintptr_t varying = 0;
	bool rising = true;

	if (ranges->nr < RADIX_MIN) {
		sort_by_insertion(ranges->at, ranges->nr);
		return;
	}
	for (size_t i = 1; i < ranges->nr; i++) {
		varying |= ranges->at[i - 1].start ^ ranges->at[i].start;
		rising &= ranges->at[i - 1].start <= ranges->at[i].start;
	}
	while (!rising && varying) {
		struct zcoll_interval *from = ranges->at;
		unsigned int shift = __builtin_ctzl(varying);

		sort_by_digit(*spare, from, ranges->nr, shift);
		ranges->at = *spare;
		*spare = from;
		varying &= ~((uintptr_t)(DIGITS - 1) << shift);
	}
}

static int complain(const char *op, const char *which,
		    const struct zcoll_interval *range,
		    const struct zcoll_interval *write)
{
	return zcoll_error(-EINVAL,
			   "%s: an %s (%#" PRIxPTR
			   ", %zu bytes) and an output (%#" PRIxPTR
			   ", %zu bytes) overlap",
			   op, which, range->start, range->end - range->start,
			   write->start, write->end - write->start);
}

int zcoll_footprint_check(const char *op, struct zcoll_footprint *footprint)
{
	const struct zcoll_interval *write, *end;

	sort(&footprint->reads, &footprint->spare);
	sort(&footprint->writes, &footprint->spare);
	write = footprint->writes.at;
	end = write + footprint->writes.nr;
	for (size_t i = 1; i < footprint->writes.nr; i++)
		if (write[i].start < write[i - 1].end)
			return complain(op, "output", &write[i - 1], &write[i]);
	for (size_t i = 0; i < footprint->reads.nr; i++) {
		const struct zcoll_interval *read = &footprint->reads.at[i];

		while (write < end && write->end <= read->start)
			write++;
		if (write < end && write->start < read->end)
			return complain(op, "input", read, write);
	}
	return 0;
}
