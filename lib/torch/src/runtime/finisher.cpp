// SPDX-License-Identifier: MIT
/* The pool of threads that complete futures; see finisher.hpp. */
#include <condition_variable>
#include <deque>
#include <system_error>

#include "finisher.hpp"

namespace zcoll::finisher
{

static constexpr milliseconds LONGEST_TURN(100);
static constexpr int MAX_IDLE = 3;

/* Guarded by lock(). @turn is the number of the job that has the turn, or 0. */
struct Pool {
	unsigned int generation_made = generation();
	std::condition_variable has_work, drained;
	std::deque<std::function<void()>> in_turn, at_once;
	uint64_t jobs = 0, turn = 0;
	Clock::time_point turn_ends;
	int idle = 0, busy = 0;
};

/* Never freed: its threads outlive static destructors. */
static Pool *pool;
static thread_local bool is_finisher;

static bool has_jobs()
{
	return !pool->in_turn.empty() || !pool->at_once.empty();
}

static std::function<void()> take(Guard &held)
{
	while (pool->at_once.empty()) {
		if (pool->in_turn.empty())
			pool->has_work.wait(held);
		else if (pool->turn && Clock::now() < pool->turn_ends)
			pool->has_work.wait_until(held, pool->turn_ends);
		else
			break;
	}
	auto &queue = pool->at_once.empty() ? pool->in_turn : pool->at_once;
	auto job = std::move(queue.front());

	queue.pop_front();
	pool->jobs++;
	if (&queue == &pool->in_turn) {
		pool->turn = pool->jobs;
		pool->turn_ends = Clock::now() + LONGEST_TURN;
	}
	return job;
}

static void serve();

static void keep_one_idle()
{
	if (pool->idle)
		return;
	start_thread("zcoll-futures", serve);
	pool->idle++;
}

static void serve()
{
	Guard held = lock();

	is_finisher = true;
	while (pool->idle <= MAX_IDLE || has_jobs()) {
		auto job = take(held);
		uint64_t number = pool->jobs;

		pool->idle--;
		pool->busy++;
		try {
			keep_one_idle();
		} catch (const std::system_error &) {
			/* The next job tries again. */
		}
		if (has_jobs())
			pool->has_work.notify_one();
		held.unlock();
		job();
		job = nullptr;
		held.lock();
		if (pool->turn == number)
			pool->turn = 0;
		pool->idle++;
		if (!--pool->busy)
			pool->drained.notify_all();
	}
	pool->idle--;
}

void start()
{
	Guard held = lock();

	if (!pool || pool->generation_made != generation())
		pool = new Pool;
	keep_one_idle();
}

void post(const Guard &, std::function<void()> job, bool needs_turn)
{
	(needs_turn ? pool->in_turn : pool->at_once).push_back(std::move(job));
	pool->has_work.notify_one();
}

bool is_caller()
{
	return is_finisher;
}

void drain(Clock::time_point deadline)
{
	Guard held = lock();

	if (pool && pool->generation_made == generation())
		pool->drained.wait_until(held, deadline, [] {
			return !pool->busy && !has_jobs();
		});
}

} // namespace zcoll::finisher
