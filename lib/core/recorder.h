/* SPDX-License-Identifier: MIT */
/*
 * The flight recorder, which is always on. Each node writes its communicator
 * record, which tools and peers read.
 */
#ifndef ZCOLL_CORE_RECORDER_H
#define ZCOLL_CORE_RECORDER_H

#include "core/node.h"

/* 0 only in the library that tools/bench/self/overhead.c compares this one with. */
#ifndef ZCOLL_TRACING
#define ZCOLL_TRACING 1
#endif

/* The caller has the turn, and has not yet added this call to node->calls. */
static ALWAYS_INLINE void zcoll_record_call(struct zcoll_node *node,
					    enum zcoll_opcode opcode,
					    size_t bytes)
{
	struct zcoll_comm_record *comm_record = &node->mine->comm_record;
	uint64_t sequence = node->calls + 1;

	if (!ZCOLL_TRACING)
		return;
	store_release(&comm_record->calls[sequence % ZCOLL_CALL_RING],
		      bytes << ZCOLL_OPCODE_BITS | opcode);
	store_release(&comm_record->begun, sequence);
}

static inline void zcoll_record_begin(struct zcoll_node *node,
				      const struct zcoll_call *call)
{
	zcoll_record_call(node, call->signature.opcode,
			  max_size(call->in.len, call->out.len));
}

static ALWAYS_INLINE void zcoll_record_end(struct zcoll_node *node, int err)
{
	if (ZCOLL_TRACING && likely(!err))
		store_release(&node->mine->comm_record.finished, node->calls);
}

/* Clears the stamp of a recorder entry, before the entry is rewritten. */
void zcoll_record_unstamp(uint64_t *stamp);

/* Copies as much of @text, which may be NULL, as fits. */
void zcoll_record_text(char *to, size_t size, const char *text);

/* Sets the name for messages and for tools. Takes the node's @fail_lock. */
void zcoll_record_name(struct zcoll_node *node, const char *name);

/* Must precede zcoll_record_begin(). @label may be NULL. */
void zcoll_record_label(struct zcoll_node *node, const char *label);

/*
 * @serial numbers the node's batches, from 1. There is no lock: a thread that is
 * overtaken by ZCOLL_HISTORY others while it is in here may garble an entry.
 */
void zcoll_record_batch(struct zcoll_node *node, uint64_t serial,
			const struct zcoll_op_name *op_name, size_t nr,
			int peer, size_t bytes);

static inline void zcoll_record_batch_end(struct zcoll_node *node,
					  uint64_t serial)
{
	struct zcoll_batch_entry *entry =
		&node->mine->comm_record.batches[serial % ZCOLL_HISTORY];

	if (ZCOLL_TRACING && load_relaxed(&entry->serial) == serial)
		store_relaxed(&entry->finished, serial);
}

static inline void zcoll_record_queued(struct zcoll_node *node, int change)
{
	if (ZCOLL_TRACING)
		__atomic_add_fetch(&node->mine->comm_record.queued, change,
				   __ATOMIC_RELAXED);
}

/* Values of a wait's record index when it has no entry in the array. */
enum {
	ZCOLL_NO_WAIT_RECORD = -1,
	ZCOLL_UNLISTED = -2
};

void zcoll_wait_record_name(struct zcoll_wait_record *record,
			    const struct zcoll_op_name *op_name);
void zcoll_wait_record_add(struct zcoll_wait_record *record,
			   struct zcoll_awaited awaited);

/*
 * Publishes or updates a wait's record; @record->stamp is ignored. @place is
 * the wait's record index, which starts as ZCOLL_NO_WAIT_RECORD.
 */
void zcoll_wait_record_post(struct zcoll_node *node, int *place,
			    const struct zcoll_wait_record *record);
void zcoll_wait_record_remove(struct zcoll_node *node, int *place);

/*
 * Appends to a timeout's message how far member @local has got, according to
 * its record. @rank is that member's rank in the communicator. @sequence is the
 * number of our collective, or 0 if we are in none.
 */
void zcoll_format_progress(const struct zcoll_node *node, int local, int rank,
			   uint64_t sequence, char *text, size_t size);

#endif /* ZCOLL_CORE_RECORDER_H */
