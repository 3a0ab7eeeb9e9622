/* SPDX-License-Identifier: MIT */
/* A rank's view of what the checker has been told. */
#ifndef SELFTESTS_TRACE_PLUGIN_AUDIT_H
#define SELFTESTS_TRACE_PLUGIN_AUDIT_H

#include "checker.h"

/* The tests have their own. */
#undef ARRAY_SIZE
#undef KIB
#undef MIB

#include "../../harness/buffer.h"
#include "../../harness/job.h"

#define EVERYTHING (-1)
#define ALL_BUT_CONTROL (~NCCL_PROXY_CTRL)

extern struct checker *seen;

/* Loads a build of the checker, so that @seen can be set up before init. */
void *audit_open(const char *file, int flags);

/* For &job.before_init: the checker of that version hears all but ProxyCtrl. */
void audit_v5(struct rank *r);
void audit_v6(struct rank *r);
void audit_v7(struct rank *r);
void audit_v8(struct rank *r);

/* What follows sees only the events that start after this. */
void audit_forget(void);

/* The next event of one of @types after @record, or the first; or NULL. */
const struct record *audit_next(const struct record *record,
				unsigned int types);

#define for_each_record(each, types)                                    \
	for (const struct record *each = audit_next(NULL, types); each; \
	     (each) = audit_next(each, types))

int audit_count(unsigned int types);

/* There must be exactly one. */
const struct record *audit_only(unsigned int type);

/* Those of which there has been an event. */
unsigned int audit_types(void);

/* Destroys the rank's communicator. Every init must have had its finalize. */
void audit_finish(struct rank *r);

/*
 * Rank 0 sends @bytes to rank 1, on another node. Checks that the ProxyOp and
 * its steps account for them, and returns the bytes in NetPlugins with @id.
 */
size_t audit_message(struct rank *r, size_t bytes, int64_t id);

#define CHECK_TEXT(got, want) CHECK(!strcmp(got, want))

#endif /* SELFTESTS_TRACE_PLUGIN_AUDIT_H */
