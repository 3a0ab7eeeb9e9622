/* SPDX-License-Identifier: MIT */
/* What the tests of copies share, by the conventions of ../kmod/util.h. */
#ifndef SELFTESTS_HARNESS_KMOD_SCENE_H
#define SELFTESTS_HARNESS_KMOD_SCENE_H

#include "queue.h"

#define CANARY 0xa5
#define CHANNEL_LIMIT "/sys/module/zcoll/parameters/dma_channels"

/* Two members of a domain: the reader copies the owner's region to its own. */
struct scene {
	struct rank owner;
	struct rank reader;
	struct queue queue;
	size_t length;
	char *source;
	char *target;
	struct region from;
	struct region to;
};

/* Fills @source, and covers @target with canaries. */
struct scene scene_over(char *source, char *target, size_t length);
struct scene scene_open(size_t length);
void scene_close(const struct scene *scene);

struct zcoll_sqe copy_entry(uint64_t to, uint64_t from, size_t length);
/* All of the source. */
struct zcoll_sqe scene_entry(const struct scene *scene);
bool untouched(const char *buf, size_t length);
/*
 * Copies between these offsets, and checks the data, the canaries around it and
 * the module's counters. Returns how many bytes an engine moved.
 */
size_t scene_copy(const struct scene *scene, size_t to, size_t from,
		  size_t length);

/* Pages of which no two neighbours are in physical order. */
char *scattered_alloc(size_t length);

#endif /* SELFTESTS_HARNESS_KMOD_SCENE_H */
