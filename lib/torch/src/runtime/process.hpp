/* SPDX-License-Identifier: MIT */
/* What all groups of a process share. */
#pragma once

#include <chrono>
#include <functional>
#include <mutex>

namespace zcoll
{

using Clock = std::chrono::steady_clock;
using Guard = std::unique_lock<std::mutex>;
using std::chrono::milliseconds;

/*
 * The adapter's only lock. The library's progress thread takes it, and so do
 * threads that hold the GIL. So its holder never calls the library, and never
 * copies or drops a tensor, which may take the GIL.
 */
Guard lock();

/* Goes up in a forked child, which has none of its parent's threads. */
unsigned int generation();

bool on_main_thread();

/* Call it once, before all else. */
void init_process(unsigned long main_thread);

/* The thread is detached, and blocks all signals but those of faults. */
void start_thread(const char *name, std::function<void()> main);

} // namespace zcoll
