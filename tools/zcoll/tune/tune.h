/* SPDX-License-Identifier: MIT */
/* The state and the measurements that the files of zcoll tune share. */
#ifndef ZCOLL_TOOL_TUNE_H
#define ZCOLL_TOOL_TUNE_H

#include "../bench/bench.h"
#include "topo/tuning_load.h"

/* A ping-pong within each pair of ranks. */
#define OP_SEND NR_OPERATIONS

/**
 * struct tuner - one rank of the job that measures
 * @rank: this rank's number; rank 0 prints
 * @seconds: the time to measure in each comparison
 * @max_bytes: the size of the largest buffer
 * @tuning: the best thresholds so far, the same on all ranks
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

/* @paths has, for each side, a bit for each path that carried its data. */
struct outcome {
	struct pairing pairing;
	unsigned int paths[2];
};

/* measure.c: these are collective, and end the process if anything fails. */
struct zcoll_comm *side_open(const struct zcoll_tuning *tuning);
void sides_close(struct zcoll_comm *sides[2]);
size_t load_bytes(const struct tuner *tuner, const struct load *load);
struct outcome measure_pair(const struct tuner *tuner,
			    struct zcoll_comm *sides[2],
			    const struct load *load);

/* search.c */
void search_thresholds(struct tuner *tuner);

/* module.c */
void compare_module(struct tuner *tuner);

/* file.c: check_destination() and save_tuning() print why they return false. */
bool print_thresholds(int fd, const struct zcoll_tuning *tuning);
struct zcoll_tuning default_tuning(int ranks);
bool check_destination(const char *path, bool make_folders);
bool save_tuning(const char *path, const struct tuner *tuner);

#endif /* ZCOLL_TOOL_TUNE_H */
