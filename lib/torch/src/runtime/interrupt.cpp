// SPDX-License-Identifier: MIT
/* Running Python's signal handlers while the main thread waits. */
#include <cerrno>
#include <csignal>
#include <optional>
#include <semaphore.h>

#include "interrupt.hpp"

namespace zcoll
{

BlockingCall *BlockingCall::innermost;

BlockingCall::BlockingCall(const zcoll_comm *comm) : comm_(comm)
{
	if (on_main_)
		outer_ = std::exchange(innermost, this);
}

BlockingCall::~BlockingCall()
{
	if (on_main_)
		innermost = outer_;
}

void BlockingCall::rethrow() const
{
	if (raised_)
		std::rethrow_exception(raised_);
}

int BlockingCall::idle(void *)
{
	BlockingCall *call = on_main_thread() ? innermost : nullptr;

	if (!call || call->raised_)
		return 0;
	auto now = Clock::now();

	if (now < call->due_)
		return 0;
	if (std::exchange(call->due_, now + SIGNAL_PERIOD) ==
	    Clock::time_point())
		return 0;
	try {
		run_signal_handlers();
	} catch (...) {
		call->raised_ = std::current_exception();
	}
	return call->raised_ != nullptr;
}

bool BlockingCall::is_inside(const zcoll_comm *comm)
{
	const BlockingCall *call = on_main_thread() ? innermost : nullptr;

	while (call && call->comm_ != comm)
		call = call->outer_;
	return call;
}

static sem_t ctrl_c;
static void (*python_handler)(int);

static void on_ctrl_c(int signal)
{
	int saved = errno;

	sem_post(&ctrl_c);
	errno = saved;
	python_handler(signal);
}

void watch_for_ctrl_c(void (*react)())
{
	static std::optional<unsigned int> watched_in;
	struct sigaction action;
	Guard held = lock();

	if (watched_in != generation()) {
		sem_init(&ctrl_c, 0, 0);
		start_thread("zcoll-ctrl-c", [react] {
			for (;;)
				if (!sem_wait(&ctrl_c))
					react();
		});
		watched_in = generation();
	}
	/* Any handler but the one that we first saw may lead back to ours. */
	sigaction(SIGINT, nullptr, &action);
	if ((action.sa_flags & SA_SIGINFO) || action.sa_handler == SIG_DFL ||
	    action.sa_handler == SIG_IGN ||
	    (python_handler && action.sa_handler != python_handler))
		return;
	python_handler = std::exchange(action.sa_handler, on_ctrl_c);
	sigaction(SIGINT, &action, nullptr);
}

} // namespace zcoll
