/* SPDX-License-Identifier: MIT */
/* The flight recorder, which is always on: it writes a node's sheet of the board. */
#ifndef ZCOLL_CORE_RECORDER_H
#define ZCOLL_CORE_RECORDER_H

#include "core/node.h"

/* 0 only in the library that tools/bench/overhead.c compares this one with. */
#ifndef ZCOLL_TRACING
#define ZCOLL_TRACING 1
#endif

/* The caller has the turn, and has yet to count the call. */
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

/* Clears the stamp of an entry of the board, before the entry is written. */
void zcoll_record_unstamp(uint64_t *stamp);

/* Copies as much of @text, which may be NULL, as fits. */
void zcoll_record_text(char *to, size_t size, const char *text);

/* Sets the name in messages and on the sheet, under the node's @fail_lock. */
void zcoll_record_name(struct zcoll_node *node, const char *name);

/* Before zcoll_record_begin(). @label may be NULL. */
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

/* Where a wait's notice is, if not at an index of the sheet's. */
enum {
	ZCOLL_NO_WAIT_RECORD = -1,
	ZCOLL_UNLISTED = -2
};

void zcoll_wait_record_name(struct zcoll_wait_record *record,
			    const struct zcoll_op_name *op_name);
void zcoll_wait_record_add(struct zcoll_wait_record *record,
			   struct zcoll_awaited awaited);

/* Puts up or renews a notice, but for its stamp. @place is the wait's own. */
void zcoll_wait_record_post(struct zcoll_node *node, int *place,
			    const struct zcoll_wait_record *record);
void zcoll_wait_record_remove(struct zcoll_node *node, int *place);

/*
 * Appends to a timeout's message what the recorder of member @local, which is
 * @rank in the communicator, says. @sequence is of our collective, or 0.
 */
void zcoll_format_progress(const struct zcoll_node *node, int local, int rank,
			   uint64_t sequence, char *text, size_t size);

#endif /* ZCOLL_CORE_RECORDER_H */
