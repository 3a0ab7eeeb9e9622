// SPDX-License-Identifier: MIT
/*
 * Failure of a node. It is permanent, and only the first cause is kept. Its
 * message is in the communicator record, where this rank, its peers and tools
 * all read it. It is worded so that peers can report it as their own.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/lock.h"
#include "core/node.h"

int zcoll_node_error(const struct zcoll_node *node)
{
	int err = load_acquire(&node->mine->state.error);

	return err ? zcoll_error(err, "%s", node->mine->comm_record.message) :
		     0;
}

static void format_op_name(const struct zcoll_node *node,
			   const struct zcoll_op_name *op_name, char *text,
			   size_t size)
{
	const char *operation = op_name->operation;

	/* Every new communicator runs "init"; name the call that made it. */
	if (!strcmp(operation, zcoll_operations[ZCOLL_OP_INIT].name))
		operation = node->settings.made_by;
	zcoll_append(text, size, "%s", operation);
	if (op_name->sequence)
		zcoll_append(text, size, " #%" PRIu64, op_name->sequence);
	if (op_name->label)
		zcoll_append(text, size, " (%.64s)", op_name->label);
	if (*node->name)
		zcoll_append(text, size, " on '%s'", node->name);
	zcoll_append(text, size, ": ");
}

struct zcoll_op_name zcoll_node_op_name(const struct zcoll_node *node)
{
	const struct zcoll_call *call = node->outer.call ?: node->call;

	return (struct zcoll_op_name){
		.operation = zcoll_operations[call->signature.opcode].name,
		.sequence = node->calls,
		.label = call->options.label,
	};
}

const char *zcoll_node_format_rank(const struct zcoll_node *node, int rank,
				   char text[ZCOLL_RANK_TEXT])
{
	if (node->outer.comm)
		return node->outer.format_rank(node->outer.comm,
					       node->outer.ranks[rank], text);
	snprintf(text, ZCOLL_RANK_TEXT, "rank %d", rank);
	return text;
}

static int record(struct zcoll_node *node, const struct zcoll_op_name *op_name,
		  int err, const char *fmt, va_list args)
{
	struct zcoll_block *mine = node->mine;
	char *message = mine->comm_record.message;
	size_t size = sizeof(mine->comm_record.message);

	zcoll_lock(&node->fail_lock);
	if (!load_relaxed(&mine->state.error)) {
		size_t len;

		if (op_name)
			format_op_name(node, op_name, message, size);
		len = strlen(message);
		vsnprintf(message + len, size - len, fmt, args);
		store_release(&mine->comm_record.error, err);
		/*
		 * Tell other nodes first: the caller may exit once it sees the
		 * error.
		 */
		if (node->net_context)
			node->net_hooks->fail(node->net_context, err, message);
		store_release(&mine->state.error, err);
	}
	zcoll_unlock(&node->fail_lock);
	/*
	 * The fence in here also orders the error before the caller's reuse of
	 * its buffers. It pairs with the fence of readers that check for an
	 * error after they have read.
	 */
	zcoll_node_wake_all(node);
	return zcoll_node_error(node);
}

int zcoll_node_fail(struct zcoll_node *node, int err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	err = record(node, NULL, err, fmt, args);
	va_end(args);
	return err;
}

int zcoll_node_fail_in(struct zcoll_node *node,
		       const struct zcoll_op_name *op_name, int err,
		       const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	err = record(node, op_name, err, fmt, args);
	va_end(args);
	return err;
}

int zcoll_node_fail_call(struct zcoll_node *node, int err, const char *fmt, ...)
{
	const struct zcoll_op_name op_name = zcoll_node_op_name(node);
	va_list args;

	va_start(args, fmt);
	err = record(node, &op_name, err, fmt, args);
	va_end(args);
	return err;
}

int zcoll_node_fail_to_map(struct zcoll_node *node, int rank)
{
	return zcoll_node_fail_call(
		node, -ENOMEM,
		"rank %d cannot map the shared memory of rank %d: %s",
		node->outer_rank, zcoll_outer_rank(node, rank),
		strerror(errno));
}

/* The error of @rank, even if it has left; 0 once its block has been reused. */
static int error_of(const struct zcoll_node *node, int rank)
{
	const struct zcoll_state *state = &node->blocks[rank]->state;
	uint64_t tag = load_acquire(&state->tag);
	uint64_t expected = node->members[rank].tag;

	if (tag != expected && tag != ~expected)
		return 0;
	return load_acquire(&state->error);
}

int zcoll_node_find_failure(const struct zcoll_node *node)
{
	for (int rank = 0; rank < node->size; rank++)
		if (error_of(node, rank))
			return rank;
	return -1;
}

/* A recorded failure comes first, since a departure may only be its effect. */
int zcoll_node_find_lost_rank(const struct zcoll_node *node, bool probe)
{
	int failed = zcoll_node_find_failure(node);

	for (int rank = 0; failed < 0 && rank < node->size; rank++)
		if (zcoll_node_gone(node, rank, probe))
			return rank;
	return failed;
}

int zcoll_node_fail_for_peer_in(struct zcoll_node *node,
				const struct zcoll_op_name *op_name, int rank)
{
	pid_t pid = node->members[rank].peer->pid;
	bool left = zcoll_node_left(node, rank);
	int err = error_of(node, rank);
	char name[ZCOLL_RANK_TEXT];

	if (err)
		return zcoll_node_fail(node, err, "%.*s",
				       ZCOLL_MESSAGE_SIZE - 1,
				       node->blocks[rank]->comm_record.message);
	zcoll_node_format_rank(node, rank, name);
	if (left)
		return zcoll_node_fail_in(node, op_name, -ECONNRESET,
					  "%s has destroyed its communicator",
					  name);
	if (pid <= 0 || node->outer.comm)
		return zcoll_node_fail_in(node, op_name, -ECONNRESET,
					  "%s died or exited", name);
	return zcoll_node_fail_in(node, op_name, -ECONNRESET,
				  "%s (pid %d) died or exited", name, pid);
}

int zcoll_node_fail_for_peer(struct zcoll_node *node, int rank)
{
	const struct zcoll_op_name op_name = zcoll_node_op_name(node);

	return zcoll_node_fail_for_peer_in(node, &op_name, rank);
}
