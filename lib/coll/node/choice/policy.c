// SPDX-License-Identifier: MIT
/* Turns thresholds and choices into the policy for a large call's buffers. */
#include "coll/node/choice/policy.h"

/* Path cma has a cost for each iov entry, so they must average this length. */
#define CMA_MIN_IOV (64 * KIB)

static struct zcoll_policy_args args_for(const struct zcoll_node *node,
					 const struct zcoll_call *call)
{
	struct zcoll_policy_args args = {
		.paths = node->paths,
		.refused = call->shape & ZCOLL_REDUCES ? BIT(ZCOLL_PATH_DMA) :
							 0,
		.listed = node->settings.paths,
		.domain = node->domain,
		.tuning = &node->tuning,
		.cma_min = SIZE_MAX,
		.cma_iov_min = CMA_MIN_IOV,
	};

	for_each_peer(rank, node)
		args.refused |=
			load_relaxed(&node->blocks[rank]->state.refused);
	return args;
}

struct zcoll_policy zcoll_large_policy(const struct zcoll_node *node,
				       const struct zcoll_call *call,
				       size_t longest, bool apart)
{
	struct zcoll_policy_args args = args_for(node, call);
	struct zcoll_policy policy;

	/*
	 * The kernel's copy is slower than ours. It saves no copy in a
	 * reduction, and a single giver can stage while the others read. But
	 * staging needs both sides to run at once. If we cannot count on that,
	 * we use the threshold for sends, which have the same problem. Nor can
	 * threads share the kernel's copy.
	 */
	if (!(call->shape & (ZCOLL_REDUCES | ZCOLL_ROOT_GIVES)) &&
	    (apart || node->settings.threads < 2))
		args.cma_min = apart ? node->tuning.cma_send_min :
				       node->tuning.cma_min;
	policy = zcoll_policy_choose(&args, &call->in, longest);
	/*
	 * If readers take cache lines straight from the root's buffer, the root
	 * must get them back when it next writes there, while all wait. With
	 * staging, that cost overlaps with the readers' copies.
	 */
	if (call->signature.opcode == ZCOLL_OP_BROADCAST && !args.listed &&
	    !node->oversubscribed && longest < node->tuning.broadcast_min &&
	    !(policy.paths & BIT(ZCOLL_PATH_DMA)))
		policy.paths = 0;
	return policy;
}

struct zcoll_policy zcoll_choice_policy(const struct zcoll_choice *choice,
					const struct zcoll_node *node,
					const struct zcoll_call *call,
					size_t longest)
{
	const struct zcoll_tuning any_size = { .pin_eager =
						       node->tuning.pin_eager };
	struct zcoll_policy_args args;

	if (choice->options & BIT(ZCOLL_INPUT_STAGED))
		return (struct zcoll_policy){ .domain = node->domain };
	if (!(choice->options & BIT(ZCOLL_INPUT_DIRECT)))
		return zcoll_large_policy(node, call, longest,
					  node->oversubscribed);
	args = args_for(node, call);
	args.tuning = &any_size;
	args.cma_min = 0;
	args.cma_iov_min = call->in.iovs ? CMA_MIN_IOV : 0;
	return zcoll_policy_choose(&args, &call->in, longest);
}

/* Only a reduction that is not a scan lets others read what we overwrite. */
struct zcoll_policy zcoll_input_policy(const struct zcoll_choice *choice,
				       const struct zcoll_node *node,
				       const struct zcoll_call *call,
				       size_t longest)
{
	if (call->overwrites &&
	    (call->shape & (ZCOLL_REDUCES | ZCOLL_PREFIX)) != ZCOLL_REDUCES)
		return (struct zcoll_policy){ .domain = node->domain };
	return zcoll_choice_policy(choice, node, call, longest);
}
