/* SPDX-License-Identifier: MIT */
/*
 * Choosing how a long message travels within a node, by timing the program's own.
 *
 * This applies only where both ranks are alone: they do nothing but wait for the one
 * message. Then the receiver's time from the match to the last byte shows what a way
 * costs, however late either came. So the receiver chooses, and its reply tells the
 * sender. Any other message follows the thresholds.
 */
#ifndef ZCOLL_P2P_CHOICE_H
#define ZCOLL_P2P_CHOICE_H

#include "base/recorder_layout.h"

/**
 * struct zcoll_ways - what is known of one kind of message; starts zeroed
 * @cost: of each way, in picoseconds a byte; 0 until it has been timed
 * @until_trial: how many more messages go by @best before the next trial
 * @best: the way in use
 * @left: the messages that remain of the trial in progress
 * @trials: how many have ended, up to a limit
 */
struct zcoll_ways {
	uint16_t cost[ZCOLL_NR_WAYS];
	uint16_t until_trial;
	uint8_t best;
	uint8_t left;
	uint8_t trials;
};

/* For one sender, by class of length and whether its buffer is library memory. */
struct zcoll_p2p_choices {
	struct zcoll_ways kinds[ZCOLL_NR_LENGTH_CLASSES][2];
};

size_t zcoll_length_class(size_t len);

/* The way for the next message. */
enum zcoll_way zcoll_ways_next(const struct zcoll_ways *ways);

/*
 * That message had @len bytes and took @ns; UINT64_MAX if its way was not on offer.
 * Returns whether it has ended a trial.
 */
bool zcoll_ways_learn(struct zcoll_ways *ways, size_t len, uint64_t ns);

/* Shows the tools a trial that has ended. */
void zcoll_ways_publish(const struct zcoll_ways *ways, int sender,
			struct zcoll_way_record *record);

#endif /* ZCOLL_P2P_CHOICE_H */
