/* SPDX-License-Identifier: MIT */
/* The options, calls and results that the files of zcoll bench share. */
#ifndef ZCOLL_TOOL_BENCH_H
#define ZCOLL_TOOL_BENCH_H

#include <zcoll/zcoll.h>

#include "../common/cli.h"

enum operation {
	OP_ALLREDUCE,
	OP_BROADCAST,
	OP_REDUCE,
	OP_ALLGATHER,
	OP_REDUCE_SCATTER,
	OP_ALLTOALL,
	OP_GATHER,
	OP_SCATTER,
	OP_BARRIER,
	NR_OPERATIONS,
};

struct operation_shape {
	const char *name;
	bool reduces;
	bool root_sends; /* only the root has an input */
	bool root_receives; /* only the root has an output */
	bool wide_in; /* the input holds a block for each rank */
	bool wide_out;
};

extern const struct operation_shape shapes[NR_OPERATIONS];

struct bench_options {
	/* Bit masks, indexed by the enums. */
	unsigned int operations;
	unsigned int types;
	unsigned int reductions;
	uint64_t root;
	uint64_t min_bytes;
	uint64_t max_bytes;
	double factor;
	uint64_t iters; /* 0: as many as fill a fixed time */
	uint64_t warmup;
	bool library_memory;
	bool json;
	bool help;
	char problem[512]; /* what is wrong with the command line, if anything */
};

union element {
	uint8_t u8;
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;
	float f32;
	double f64;
};

/* One collective, as one rank calls it. */
struct call {
	struct zcoll_comm *comm;
	int rank;
	int ranks;
	enum operation operation;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	int root;
	size_t count; /* elements in a block */
	char *in; /* NULL where this rank has none */
	char *out;
	union element scale;
	uint64_t iteration; /* changes the data */
};

/* The result of one measurement, the same on every rank. */
struct result {
	double seconds; /* for one call, on the slowest rank */
	uint64_t iters;
	uint64_t wrong;
	uint64_t path_bytes[ZCOLL_MAX_PATHS];
};

/* The state of the output. Only rank 0 prints, and only there is @active set. */
struct report {
	const struct bench_options *options;
	bool active;
	bool progress;
	size_t total_rows;
	size_t rows;
	int last_operation;
	double busbw_sum;
	size_t busbw_count;
	uint64_t wrong;
};

/* options.c */
extern const char bench_help[];
void parse_bench_options(struct bench_options *options, int argc, char **argv);

/* call.c */
size_t call_blocks(const struct call *call);
size_t call_bytes(const struct call *call);
double bus_factor(const struct call *call);
void place_buffers(struct call *call, char *first, char *second, bool in_place);
int repeat_call(const struct call *call, uint64_t times);

/* data.c */
bool reduction_suits(enum zcoll_reduction reduction, enum zcoll_type type);
void prepare_data(struct call *call);
uint64_t count_wrong(const struct call *call);

/* output.c */
void report_begin(struct report *report, int ranks);
void report_progress(const struct report *report, const struct call *call);
void report_row(struct report *report, const struct call *call,
		const struct result *out_of_place,
		const struct result *in_place);
void report_end(const struct report *report, const char *error);

#endif /* ZCOLL_TOOL_BENCH_H */
