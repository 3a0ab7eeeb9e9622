// SPDX-License-Identifier: MIT
/* The process-wide lock, fork handling, and starting threads. */
#include <csignal>
#include <pthread.h>
#include <thread>

#include <c10/util/ScopeExit.h>

#include "process.hpp"

namespace zcoll
{

static std::mutex process_lock;
static unsigned int forks;
static pthread_t python_main_thread;

Guard lock()
{
	return Guard(process_lock);
}

unsigned int generation()
{
	return forks;
}

bool on_main_thread()
{
	return pthread_equal(pthread_self(), python_main_thread);
}

static void enter_child()
{
	forks++;
	python_main_thread = pthread_self();
	process_lock.unlock();
}

void init_process(unsigned long main_thread)
{
	python_main_thread = main_thread;
	pthread_atfork([] { process_lock.lock(); },
		       [] { process_lock.unlock(); }, enter_child);
}

void start_thread(const char *name, std::function<void()> main)
{
	sigset_t blocked, before;

	sigfillset(&blocked);
	for (int fault : { SIGSEGV, SIGBUS, SIGFPE, SIGILL })
		sigdelset(&blocked, fault);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	auto restore = c10::make_scope_exit(
		[&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
	std::thread thread(std::move(main));

	pthread_setname_np(thread.native_handle(), name);
	thread.detach();
}

} // namespace zcoll
