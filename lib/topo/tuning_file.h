/* SPDX-License-Identifier: MIT */
/* The text of a tuning file: see Documentation/user/tuning.md. */
#ifndef ZCOLL_TOPO_TUNING_FILE_H
#define ZCOLL_TOPO_TUNING_FILE_H

#include "base/tuning.h"
#include "base/util.h"

#define ZCOLL_TUNING_FORMAT "zcoll-tuning"
/* Goes up with each release that adds a key. No key is ever taken away. */
#define ZCOLL_TUNING_VERSION 1

/* Beyond any message, and too small to overflow when multiplied by ranks. */
#define ZCOLL_NEVER (MIB * MIB)

#define ZCOLL_NR_THRESHOLDS (sizeof(struct zcoll_tuning) / sizeof(size_t))

/*
 * A field of struct zcoll_tuning: a multiple of @unit from @least to @most. A file that
 * names it @fixes those options; see base/tuning.h.
 */
struct zcoll_threshold {
	const char *name;
	size_t offset;
	size_t least;
	size_t most;
	size_t unit;
	unsigned int fixes;
};

/* Ends with one that has no name. */
extern const struct zcoll_threshold zcoll_thresholds[];

#define for_each_threshold(t) \
	for (const struct zcoll_threshold *t = zcoll_thresholds; t->name; t++)

static inline size_t *zcoll_threshold_in(struct zcoll_tuning *tuning,
					 const struct zcoll_threshold *which)
{
	return (size_t *)((char *)tuning + which->offset);
}

/* @caches are those of level 1, level 2 and the last level. */
struct zcoll_machine {
	char cpu[128];
	size_t caches[3];
};

/* A value counts only if its line, counted from 1, is not 0. */
struct zcoll_tuning_file {
	struct zcoll_tuning values;
	struct zcoll_machine machine;
	size_t ranks;
	int lines[ZCOLL_NR_THRESHOLDS]; /* as in zcoll_thresholds */
	int cpu_line;
	int caches_line;
	int ranks_line;
};

/* Fails with -EINVAL or -ENOMEM, and a message that starts "PATH:LINE: ". */
int zcoll_tuning_read(const char *path, struct zcoll_tuning_file *file);

/* Replaces those of @tuning that @file has. Returns the options that they fix. */
unsigned int zcoll_tuning_apply(struct zcoll_tuning_file *file,
				struct zcoll_tuning *tuning);

/* Drops a comment and the outer blanks, and makes the inner ones one space. */
void zcoll_tuning_tidy(char *line);

struct zcoll_size_text {
	char text[24];
};

/* Exact, as a file has it: 4K. */
struct zcoll_size_text zcoll_size_text(size_t bytes);

#endif /* ZCOLL_TOPO_TUNING_FILE_H */
