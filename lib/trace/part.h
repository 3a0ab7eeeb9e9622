/* SPDX-License-Identifier: MIT */
/*
 * A part: one process's share of a trace, as the file sink writes it and zcoll
 * trace reads it. A header is followed by records, in the writer's byte order, up
 * to the end of the file or a size of 0. All sizes are multiples of 8.
 *
 * A minor version may add record types, and fields at the end of a struct. Readers
 * go by the sizes in the file, and skip what they do not know.
 */
#ifndef ZCOLL_TRACE_PART_H
#define ZCOLL_TRACE_PART_H

#include <stdint.h>

#define ZCOLL_PART_MAGIC "zcollprt"
#define ZCOLL_PART_SUFFIX ".part"
#define ZCOLL_PART_MAJOR 1
#define ZCOLL_PART_MAX_TEXT 4096
#define ZCOLL_PART_DEFAULT_KIB (256 * 1024)

/* A process's rank in the first of its largest communicators, and its size. */
struct zcoll_part_place {
	int32_t rank;
	int32_t size;
};

/**
 * struct zcoll_part_header - starts the file
 * @major: readers refuse a later one
 * @minor: readers accept a later one
 * @size: where the records start
 * @dropped: operations that did not fit
 * @place: of the process
 * @clock: the same for processes that read the same monotonic clock
 * @start_ns: by that clock
 * @wall_ns: the same moment by CLOCK_REALTIME
 * @pid: in its own namespace
 */
struct zcoll_part_header {
	char magic[8];
	uint16_t major;
	uint16_t minor;
	uint32_t size;
	uint64_t dropped;
	struct zcoll_part_place place;
	uint64_t clock;
	uint64_t start_ns;
	uint64_t wall_ns;
	uint64_t pid;
	char host[72];
};

/* Zero until the operation ends. @path is an enum zcoll_path, or -1. */
struct zcoll_part_outcome {
	uint64_t end_ns;
	uint64_t waited_ns;
	int32_t error;
	int32_t path;
};

enum zcoll_part_type {
	ZCOLL_PART_OPERATION = 1
};

enum zcoll_part_text {
	ZCOLL_PART_NAME,
	ZCOLL_PART_ALGORITHM,
	ZCOLL_PART_COMM,
	ZCOLL_PART_LABEL,
	ZCOLL_PART_NR_TEXTS
};

/* Of @size bytes. Its strings follow each other from offset @texts. */
struct zcoll_part_record {
	uint32_t size;
	uint16_t type;
	uint16_t texts;
	uint64_t begin_ns;
	struct zcoll_part_outcome outcome;
	uint64_t comm;
	uint64_t sequence;
	uint64_t bytes;
	struct zcoll_part_place place;
	int32_t peer;
	uint32_t reserved;
};

#endif /* ZCOLL_TRACE_PART_H */
