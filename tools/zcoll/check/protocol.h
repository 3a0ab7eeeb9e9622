/* SPDX-License-Identifier: MIT */
/*
 * zcoll check: what a supervisor and its workers say to each other.
 *
 * Each rank that the launcher starts is a supervisor. It tries each path in a
 * child process, a worker, so a path that crashes or hangs ends only its workers.
 * Each request on the socket between them gets one reply. End of file tells the
 * worker to leave its communicator and exit.
 */
#ifndef ZCOLL_TOOL_CHECK_PROTOCOL_H
#define ZCOLL_TOOL_CHECK_PROTOCOL_H

#include "../bench/bench.h"

/*
 * "zcoll check WORKER_ARGUMENT VALUE" is a worker, with its socket as standard
 * input. VALUE is its ZCOLL_MODULE.
 */
#define WORKER_ARGUMENT "--as-worker"
#define TEXT_SIZE 400

/* These continue &enum operation. */
enum exercise {
	EXERCISE_SENDRECV = NR_OPERATIONS,
	EXERCISE_SCAN,
	EXERCISE_EXSCAN,
	EXERCISE_ALLGATHERV,
	EXERCISE_GATHERV,
	EXERCISE_SCATTERV,
	EXERCISE_ALLTOALLV,
	EXERCISE_REDUCE_SCATTERV,
	EXERCISE_ROUNDING, /* sums that round, so that only another path can check them */
	NR_EXERCISES,
};

/* What happens to the buffers between calls. */
enum churn {
	CHURN_NONE,
	CHURN_MUNMAP,
	CHURN_MAP_FIXED,
	CHURN_MREMAP,
	CHURN_DONTNEED,
	CHURN_MALLOC,
	CHURN_FORK,
	CHURN_ZCOLL_FREE,
	NR_CHURNS,
};

/**
 * struct step - a few calls of one kind, to validate or to time
 * @exercise: an &enum operation or an &enum exercise
 * @bytes: in the larger buffer; rounded down to blocks, of at least one element
 * @library: the buffers are from zcoll_alloc()
 */
struct step {
	int exercise;
	size_t bytes;
	bool library;
	enum churn churn;
};

/* A rank's place in a communicator. It sends messages @to one, and takes them @from one. */
struct place {
	int rank;
	int ranks;
	int to;
	int from;
};

enum request_kind {
	REQUEST_PROBE,
	REQUEST_ID,
	REQUEST_JOIN,
	REQUEST_VALIDATE,
	REQUEST_TIME,
};

/**
 * struct request
 * @path: to probe or to join with; -1 joins with the default paths
 * @id: to join
 * @place: to join at
 * @timeout_ms: for the communicator
 * @max_bytes: the largest step that will follow
 * @step: to validate or time
 * @calls: how many to time
 */
struct request {
	enum request_kind kind;
	int path;
	struct zcoll_id id;
	struct place place;
	uint64_t timeout_ms;
	size_t max_bytes;
	struct step step;
	long calls;
};

/**
 * struct reply
 * @err: 0, or a negative errno that @text explains
 * @calls: how many were checked against known answers
 * @wrong: elements that were not the known answer
 * @digest: of the results that have no known answer
 * @seconds: for one timed call
 * @bytes: taken from other ranks during the request, by path
 * @staged: as in &struct zcoll_stats
 */
struct reply {
	int err;
	char text[TEXT_SIZE];
	struct zcoll_path_info info;
	struct zcoll_id id;
	uint64_t calls;
	uint64_t wrong;
	uint64_t digest;
	double seconds;
	uint64_t bytes[ZCOLL_MAX_PATHS];
	uint64_t staged;
};

/* Formats into @text. What does not fit is cut at a space, never within a name. */
PRINTF(2, 3) void set_text(char text[TEXT_SIZE], const char *fmt, ...);

/* Serves requests, and returns the exit status. */
int worker_main(const char *module);

#endif /* ZCOLL_TOOL_CHECK_PROTOCOL_H */
