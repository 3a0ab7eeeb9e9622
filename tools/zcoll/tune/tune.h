/* SPDX-License-Identifier: MIT */
/* zcoll tune: what its files share. */
#ifndef ZCOLL_TOOL_TUNE_H
#define ZCOLL_TOOL_TUNE_H

#include "../bench/bench.h"
#include "topo/tuning_load.h"

/* Sends within pairs of ranks, there and back. */
#define OP_SEND NR_OPERATIONS

/**
 * struct tuner - a rank of the job that measures
 * @rank: ours; rank 0 prints
 * @ranks: in the job
 * @seconds: timed in each duel
 * @max_bytes: the largest buffer
 * @tuning: the best so far; the same on all ranks
 */
struct tuner {
	int rank;
	int ranks;
	double seconds;
	size_t max_bytes;
	struct zcoll_tuning tuning;
};

enum memory {
	MEMORY_LIBRARY,
	MEMORY_REUSED,
	MEMORY_RENEWED, /* ordinary memory that has new pages for each call */
};

/* @block is a rank's part of the larger buffer, if it has parts. */
struct load {
	enum operation operation;
	enum memory memory;
	size_t block;
};

/* @paths are those that carried each side's data, as bits. */
struct outcome {
	struct pairing pairing;
	unsigned int paths[2];
};

/* measure.c: these are collective, and end the process if anything fails. */
struct zcoll_comm *duel_join(const struct zcoll_tuning *tuning);
void duel_leave(struct zcoll_comm *sides[2]);
size_t load_bytes(const struct tuner *tuner, const struct load *load);
struct outcome duel(const struct tuner *tuner, struct zcoll_comm *sides[2],
		    const struct load *load);

/* search.c */
void search_thresholds(struct tuner *tuner);

/* module.c */
void compare_module(struct tuner *tuner);

/* file.c: these say what is wrong when they return false. */
bool print_thresholds(int fd, const struct zcoll_tuning *tuning);
struct zcoll_tuning default_tuning(int ranks);
bool check_destination(const char *path, bool make_folders);
bool save_tuning(const char *path, const struct tuner *tuner);

#endif /* ZCOLL_TOOL_TUNE_H */
