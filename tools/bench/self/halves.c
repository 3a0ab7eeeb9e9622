// SPDX-License-Identifier: MIT
/* Pairs an allreduce of 16-bit floats with one of as many bytes of fp32. */
#include <stdio.h>

#include "../common/harness.h"
#include "../common/timing.h"

#define TARGET_PERCENT 80
#define SCALES 8

/* @one is a word of 1.0s, and adding @twice to it doubles them. */
struct format {
	enum zcoll_type type;
	uint32_t one;
	uint32_t twice;
};

static const struct format single = { ZCOLL_F32, 0x3f800000, 0x00800000 };
static const struct format halves[] = {
	{ ZCOLL_BF16, 0x3f803f80, 0x00800080 },
	{ ZCOLL_F16, 0x3c003c00, 0x04000400 },
};

struct side {
	struct harness *harness;
	const struct format *format;
	struct zcoll_item item;
};

static double timed_call(const struct side *side)
{
	const struct format *format = side->format;
	struct harness *harness = side->harness;
	uint32_t *in = (uint32_t *)side->item.in, *out = side->item.out;
	uint32_t word = format->one + harness->stamp++ % SCALES * format->twice;
	size_t words = side->item.count;
	uint32_t wrong = 0;
	double start, seconds;

	for (size_t i = 0; i < words; i++)
		in[i] = word;
	check(zcoll_barrier(harness->comm, NULL));
	start = now_seconds();
	check(zcoll_allreduce(harness->comm, in, out,
			      words * sizeof(*in) /
				      zcoll_type_size(format->type),
			      format->type, ZCOLL_SUM, NULL));
	seconds = now_seconds() - start;
	for (size_t i = 0; i < words; i++)
		wrong |= out[i] ^ (word + format->twice);
	if (wrong)
		die("wrong element in the result");
	return seconds;
}

static double run_batch(void *arg, long calls)
{
	const struct side *side = arg;
	double seconds = 0;

	for (long i = 0; i < calls; i++)
		seconds += timed_call(side);
	return harness_max(side->harness, seconds) / (double)calls;
}

static void compare(struct harness *harness, enum memory memory, size_t mib)
{
	struct side wide = { harness, &single,
			     item_alloc(memory, (mib << 20) / sizeof(float)) };

	for (size_t i = 0; i < sizeof(halves) / sizeof(halves[0]); i++) {
		struct side narrow = { harness, &halves[i], wide.item };
		struct pairing p = pair_sides(run_batch, &narrow, &wide,
					      harness->seconds / 4);

		if (!harness->rank)
			printf("%11s%4zu MiB%6s%10.0f%10.0f%6.0f%%  target %d%%: %s\n",
			       memory_names[memory], mib,
			       zcoll_type_name(halves[i].type),
			       p.seconds[0] * 1e6, p.seconds[1] * 1e6,
			       100 * p.ratio, TARGET_PERCENT,
			       100 * p.ratio >= TARGET_PERCENT ? "met" :
								 "NOT MET");
	}
	item_free(memory, &wide.item);
}

int main(int argc, char **argv)
{
	struct harness harness = harness_start(argc, argv);

	if (harness.ranks != 2)
		die("start 2 ranks");
	if (!harness.rank)
		printf("\n16-bit allreduce against fp32 of the same bytes, validated; median microseconds\n"
		       "     memory    size  type    16-bit      fp32  speed\n");
	for (int memory = 0; memory < NR_MEMORIES; memory++) {
		compare(&harness, memory, 4);
		if (harness.seconds)
			compare(&harness, memory, 64);
	}
	check(zcoll_destroy(harness.comm));
	return 0;
}
