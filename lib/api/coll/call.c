// SPDX-License-Identifier: MIT
/* Completes a collective call from its options, and submits it. */
#include "api/coll/call.h"
#include "comm/submit.h"

int zcoll_call_take_operands(struct zcoll_call *call,
			     const struct zcoll_opts *opts)
{
	if (call->signature.reduction == ZCOLL_PREMUL_SUM) {
		if (!opts->scale)
			return zcoll_error(
				-EINVAL,
				"%s: premul_sum needs a scale in the options",
				zcoll_call_name(call));
		memcpy(&call->scale, opts->scale,
		       zcoll_scale_size(call->signature.type));
	} else if (call->signature.reduction == ZCOLL_USER) {
		if (!opts->combine)
			return zcoll_error(
				-EINVAL,
				"%s: a user's reduction needs a combine function in the options",
				zcoll_call_name(call));
		call->combine = opts->combine;
		call->combine_arg = opts->combine_arg;
	}
	return 0;
}

int zcoll_call_submit(struct zcoll_comm *comm, struct zcoll_call *call,
		      const struct zcoll_opts *user)
{
	struct zcoll_opts opts;

	return zcoll_take_opts(zcoll_call_name(call), comm, user, &opts, &call->options) ?:
		       zcoll_call_take_operands(call, &opts) ?:
		       zcoll_comm_submit(comm, call, &opts);
}
