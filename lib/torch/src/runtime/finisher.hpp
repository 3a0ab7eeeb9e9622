/* SPDX-License-Identifier: MIT */
/*
 * Threads that complete futures, which the progress thread must not do: their
 * callbacks are arbitrary user code.
 *
 * Jobs run one at a time and in order, so that callbacks which start
 * collectives do so in the same order on all ranks. But a callback may wait for
 * a later future. So a job that takes long loses its turn to another thread,
 * and work that a callback has started needs no turn.
 */
#pragma once

#include "process.hpp"

namespace zcoll::finisher
{

/* Call it before the first post(), which cannot fail for want of a thread. */
void start();

void post(const Guard &held, std::function<void()> job, bool needs_turn);

bool is_caller();

/* Waits until every job has run and been dropped, or until @deadline. */
void drain(Clock::time_point deadline);

} // namespace zcoll::finisher
