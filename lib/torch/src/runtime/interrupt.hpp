/* SPDX-License-Identifier: MIT */
/* Ctrl-C, and Python's other signal handlers, during waits. */
#pragma once

#include <exception>

#include <zcoll/zcoll.h>

#include "process.hpp"

namespace zcoll
{

/* A wait that is shorter than this never takes the GIL. */
constexpr milliseconds SIGNAL_PERIOD(50);

/* Takes the GIL, and throws what a handler raises. For the main thread only. */
void run_signal_handlers();

/* Spans a blocking call into the library, which runs idle() meanwhile. */
class BlockingCall
{
public:
	explicit BlockingCall(const zcoll_comm *comm);
	~BlockingCall();

	/* Throws what a handler has raised, if any has. */
	void rethrow() const;

	/* For zcoll_set_idle(). */
	static int idle(void *unused);

	/* Whether the caller is a handler, inside a call on @comm. */
	static bool is_inside(const zcoll_comm *comm);

private:
	static BlockingCall *innermost; /* the main thread's */

	const zcoll_comm *const comm_;
	const bool on_main_ = on_main_thread();
	BlockingCall *outer_ = nullptr;
	Clock::time_point due_;
	std::exception_ptr raised_;
};

/*
 * A wait for a future is torch's own, and ignores signals. This puts a handler
 * in front of Python's for SIGINT, which makes a thread of ours call @react.
 */
void watch_for_ctrl_c(void (*react)());

} // namespace zcoll
