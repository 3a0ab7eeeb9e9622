/* SPDX-License-Identifier: MIT */
/* By which paths a rank lets others read its buffers in a large call. */
#ifndef ZCOLL_COLL_NODE_CHOICE_POLICY_H
#define ZCOLL_COLL_NODE_CHOICE_POLICY_H

#include "coll/node/choice/choice.h"

/*
 * What the thresholds allow for the input of @call, whose longest block for another
 * rank has @longest bytes. @apart says that the reader may not be running while we are.
 */
struct zcoll_policy zcoll_large_policy(const struct zcoll_node *node,
				       const struct zcoll_call *call,
				       size_t longest, bool apart);

/* The same for a call in rounds, unless @choice overrides the thresholds. */
struct zcoll_policy zcoll_choice_policy(const struct zcoll_choice *choice,
					const struct zcoll_node *node,
					const struct zcoll_call *call,
					size_t longest);

/* As zcoll_choice_policy(), and safe for an input that the call overwrites. */
struct zcoll_policy zcoll_input_policy(const struct zcoll_choice *choice,
				       const struct zcoll_node *node,
				       const struct zcoll_call *call,
				       size_t longest);

#endif /* ZCOLL_COLL_NODE_CHOICE_POLICY_H */
