// SPDX-License-Identifier: MIT
/*
 * A node fails once and for good. The first cause is kept in the control block,
 * worded so that peers can report it as their own.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "node/round.h"

int zcoll_node_error(const struct zcoll_node *node)
{
	int err = load_acquire(&node->mine->state.error);

	return err ? zcoll_error(err, "%s", node->mine->message) : 0;
}

static int record(struct zcoll_node *node, int err, const char *prefix,
		  const char *fmt, va_list args)
{
	struct zcoll_block *mine = node->mine;

	pthread_mutex_lock(&node->fail_lock);
	if (!load_relaxed(&mine->state.error)) {
		size_t len;

		snprintf(mine->message, sizeof(mine->message), "%s", prefix);
		len = strlen(mine->message);
		vsnprintf(mine->message + len, sizeof(mine->message) - len, fmt,
			  args);
		store_release(&mine->state.error, err);
	}
	pthread_mutex_unlock(&node->fail_lock);
	/*
	 * Its fence also orders the error before the caller's reuse of its
	 * buffers, for readers that check after reading.
	 */
	zcoll_node_wake_all(node);
	return zcoll_node_error(node);
}

int zcoll_node_fail(struct zcoll_node *node, int err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	err = record(node, err, "", fmt, args);
	va_end(args);
	return err;
}

int zcoll_node_fail_call(struct zcoll_node *node, int err, const char *fmt, ...)
{
	const struct zcoll_call *call = node->call;
	char prefix[ZCOLL_MESSAGE_SIZE / 2] = "";
	va_list args;

	zcoll_append(prefix, sizeof(prefix), "%s",
		     zcoll_operations[call->signature.opcode].name);
	if (node->calls)
		zcoll_append(prefix, sizeof(prefix), " #%" PRIu64, node->calls);
	if (call->label)
		zcoll_append(prefix, sizeof(prefix), " (%.64s)", call->label);
	if (*node->name)
		zcoll_append(prefix, sizeof(prefix), " on '%s'", node->name);
	zcoll_append(prefix, sizeof(prefix), ": ");

	va_start(args, fmt);
	err = record(node, err, prefix, fmt, args);
	va_end(args);
	return err;
}

/* The error of a block that is still @rank's, whether it has left or not. */
static int error_of(const struct zcoll_node *node, int rank)
{
	const struct zcoll_state *state = &node->blocks[rank]->state;
	uint64_t tag = load_acquire(&state->tag);
	uint64_t expected = node->members[rank].tag;

	if (tag != expected && tag != ~expected)
		return 0;
	return load_acquire(&state->error);
}

int zcoll_node_find_trouble(const struct zcoll_node *node, bool probe)
{
	int gone = -1;

	/* A recorded cause beats a departure, which may be its effect. */
	for (int rank = 0; rank < node->size; rank++) {
		if (error_of(node, rank))
			return rank;
		if (gone < 0 && zcoll_node_left(node, rank))
			gone = rank;
	}
	for (int rank = 0; probe && gone < 0 && rank < node->size; rank++)
		if (!zcoll_peer_alive(node->members[rank].peer))
			gone = rank;
	return gone;
}

int zcoll_node_blame(struct zcoll_node *node, int rank)
{
	pid_t pid = node->members[rank].peer->pid;
	bool left = zcoll_node_left(node, rank);
	int err = error_of(node, rank);

	if (err)
		return zcoll_node_fail(node, err, "%.*s",
				       ZCOLL_MESSAGE_SIZE - 1,
				       node->blocks[rank]->message);
	if (left)
		return zcoll_node_fail_call(
			node, -ECONNRESET,
			"rank %d has destroyed its communicator", rank);
	if (pid <= 0)
		return zcoll_node_fail_call(node, -ECONNRESET,
					    "rank %d died or exited", rank);
	return zcoll_node_fail_call(node, -ECONNRESET,
				    "rank %d (pid %d) died or exited", rank,
				    pid);
}
