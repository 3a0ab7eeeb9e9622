// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <string.h>

#include "api/overlap.h"
#include "base/error.h"

/* Where the rising run that starts at @first ends. */
static size_t run_end(const struct zcoll_range *at, size_t first, size_t nr)
{
	size_t end = first + 1;

	while (end < nr && at[end - 1].start <= at[end].start)
		end++;
	return min_size(end, nr);
}

static void reverse_falling_runs(struct zcoll_range *at, size_t nr)
{
	for (size_t first = 0, end; first < nr; first = end) {
		end = first + 1;
		while (end < nr && at[end - 1].start > at[end].start)
			end++;
		for (size_t i = first, j = end - 1; i < j; i++, j--) {
			struct zcoll_range range = at[i];

			at[i] = at[j];
			at[j] = range;
		}
	}
}

static void merge(struct zcoll_range *to, const struct zcoll_range *from,
		  size_t first, size_t middle, size_t end)
{
	size_t left = first, right = middle;

	to += first;
	while (left < middle && right < end) {
		bool take_right = from[right].start < from[left].start;

		*to++ = from[take_right ? right : left];
		right += take_right;
		left += !take_right;
	}
	memcpy(to, from + left, (middle - left) * sizeof(*to));
	memcpy(to + (middle - left), from + right, (end - right) * sizeof(*to));
}

/* Merges the runs that allocators leave. qsort() would call malloc(). */
static void sort(struct zcoll_ranges *ranges, struct zcoll_range **spare)
{
	size_t nr = ranges->nr;

	if (run_end(ranges->at, 0, nr) == nr)
		return;
	reverse_falling_runs(ranges->at, nr);
	while (run_end(ranges->at, 0, nr) < nr) {
		struct zcoll_range *from = ranges->at;

		for (size_t first = 0, end; first < nr; first = end) {
			size_t middle = run_end(from, first, nr);

			end = run_end(from, middle, nr);
			merge(*spare, from, first, middle, end);
		}
		ranges->at = *spare;
		*spare = from;
	}
}

static int complain(const char *op, const char *which,
		    const struct zcoll_range *range,
		    const struct zcoll_range *write)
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
	const struct zcoll_range *write, *end;

	sort(&footprint->reads, &footprint->spare);
	sort(&footprint->writes, &footprint->spare);
	write = footprint->writes.at;
	end = write + footprint->writes.nr;
	for (size_t i = 1; i < footprint->writes.nr; i++)
		if (write[i].start < write[i - 1].end)
			return complain(op, "output", &write[i - 1], &write[i]);
	for (size_t i = 0; i < footprint->reads.nr; i++) {
		const struct zcoll_range *read = &footprint->reads.at[i];

		while (write < end && write->end <= read->start)
			write++;
		if (write < end && write->start < read->end)
			return complain(op, "input", read, write);
	}
	return 0;
}
