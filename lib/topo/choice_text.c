// SPDX-License-Identifier: MIT
/* Puts a choice record into words. */
#include <inttypes.h>
#include <stdio.h>

#include "topo/choice_text.h"
#include "topo/tuning_file.h"

const struct zcoll_option_name zcoll_option_names[ZCOLL_NR_OPTIONS] = {
	[ZCOLL_INPUT_STAGED] = { "input", "staged" },
	[ZCOLL_INPUT_DIRECT] = { "input", "direct" },
	[ZCOLL_STAGE_MEMCPY] = { "stage", "memcpy" },
	[ZCOLL_STAGE_STRING] = { "stage", "string" },
	[ZCOLL_STAGE_STREAM] = { "stage", "stream" },
	[ZCOLL_READ_MEMCPY] = { "read", "memcpy" },
	[ZCOLL_READ_PREFETCH] = { "read", "prefetch" },
	[ZCOLL_OUTPUT_CACHED] = { "output", "cached" },
	[ZCOLL_OUTPUT_STREAM] = { "output", "stream" },
	[ZCOLL_WINDOW_FULL] = { "window", "full" },
	[ZCOLL_WINDOW_HALF] = { "window", "half" },
	[ZCOLL_WINDOW_EIGHTH] = { "window", "eighth" },
	[ZCOLL_WINDOW_OVERLAP] = { "window", "overlap" },
	[ZCOLL_REDUCE_WHOLE] = { "reduce", "whole" },
	[ZCOLL_REDUCE_SLICED] = { "reduce", "sliced" },
};

/* Appends the options of @set that are in force, and the costs of the others. */
static void append_set(const struct zcoll_choice_record *record,
		       unsigned int set, char *text)
{
	const char *before = "=";

	zcoll_append(text, ZCOLL_CHOICE_TEXT, " %s",
		     zcoll_option_names[__builtin_ctz(set)].set);
	for (int option = 0; option < ZCOLL_NR_OPTIONS; option++) {
		if (!(set & record->options & BIT(option)))
			continue;
		zcoll_append(text, ZCOLL_CHOICE_TEXT, "%s%s", before,
			     zcoll_option_names[option].value);
		before = "+";
	}
	before = " (";
	for (int option = 0; option < ZCOLL_NR_OPTIONS; option++) {
		unsigned int cost = record->costs[option];

		if (!(set & ~record->options & BIT(option)) || !cost)
			continue;
		zcoll_append(text, ZCOLL_CHOICE_TEXT, "%s%s %u.%02ux", before,
			     zcoll_option_names[option].value, cost / 1000,
			     cost % 1000 / 10);
		before = ", ";
	}
	if (*before == ',')
		zcoll_append(text, ZCOLL_CHOICE_TEXT, ")");
	else if (record->fixed & set)
		zcoll_append(text, ZCOLL_CHOICE_TEXT, " (fixed)");
}

const char *zcoll_format_choice(const struct zcoll_choice_record *record,
				const char *operation,
				char text[ZCOLL_CHOICE_TEXT])
{
	snprintf(text, ZCOLL_CHOICE_TEXT,
		 "%s from %s in %s memory, %" PRIu64 " calls, %" PRIu32
		 " passes:",
		 operation,
		 zcoll_size_text((size_t)1 << record->size_log2).text,
		 record->in_library ? "library" : "ordinary", record->calls,
		 record->passes);
	for (unsigned int left = record->options & ZCOLL_ALL_OPTIONS, set; left;
	     left &= ~set) {
		set = zcoll_options_like(__builtin_ctz(left));
		append_set(record, set, text);
	}
	return text;
}

const char *const zcoll_way_names[ZCOLL_NR_WAYS] = {
	[ZCOLL_WAY_DIRECT] = "direct",
	[ZCOLL_WAY_STREAMED] = "ring",
	[ZCOLL_WAY_UNCACHED] = "stream",
};

const char *zcoll_format_way(const struct zcoll_way_record *record, int class,
			     bool in_library, char text[ZCOLL_CHOICE_TEXT])
{
	const char *before = " (";

	snprintf(text, ZCOLL_CHOICE_TEXT,
		 "recv from %s in %s memory, %" PRIu32
		 " trials, the last with rank %" PRId32 ": way=%s",
		 zcoll_size_text(ZCOLL_CLASS_LENGTH(class)).text,
		 in_library ? "library" : "ordinary", record->trials,
		 record->sender, zcoll_way_names[record->best]);
	for (int way = 0; way < ZCOLL_NR_WAYS; way++) {
		unsigned int cost = 100 * record->costs[way] /
				    (record->costs[record->best] ?: 1);

		if (way == record->best ||
		    record->costs[way] == ZCOLL_NOT_OFFERED)
			continue;
		zcoll_append(text, ZCOLL_CHOICE_TEXT, "%s%s %u.%02ux", before,
			     zcoll_way_names[way], cost / 100, cost % 100);
		before = ", ";
	}
	if (*before == ',')
		zcoll_append(text, ZCOLL_CHOICE_TEXT, ")");
	return text;
}
