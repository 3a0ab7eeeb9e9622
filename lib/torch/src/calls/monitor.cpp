// SPDX-License-Identifier: MIT
/*
 * The monitored barrier. Each rank reports to rank 0, which answers once all
 * have, and so knows which have not. Programs search its errors for Gloo's words.
 */
#include <climits>

#include "../backend.hpp"
#include "../runtime/interrupt.hpp"

namespace zcoll
{

/* A program's messages are bytes, so taking one for the other is an error. */
static zcoll_message word(zcoll_direction direction, int peer, int32_t &value)
{
	zcoll_message message = {};

	message.direction = direction;
	message.peer = peer;
	message.tag = INT_MAX;
	message.type = ZCOLL_I32;
	message.ptr = &value;
	message.count = 1;
	return message;
}

static bool exchange(zcoll_comm *comm, c10::ArrayRef<zcoll_message> messages,
		     milliseconds timeout)
{
	BlockingCall blocking(comm);
	zcoll_opts opts = {};

	opts.size = sizeof(opts);
	opts.timeout_ms = std::max(timeout, milliseconds(1)).count();
	int err = zcoll_batch(comm, messages.data(), messages.size(), &opts);

	blocking.rethrow();
	return !err;
}

/* The library has failed the group, and its message says why. */
[[noreturn]] static void fail(const auto &...text)
{
	raise(-EIO, c10::str(text..., "\n", zcoll_last_error()));
}

static void report(zcoll_comm *comm, milliseconds timeout)
{
	int32_t here = 1, answer = 0;

	if (!exchange(comm,
		      { word(ZCOLL_SEND, 0, here),
			word(ZCOLL_RECV, 0, answer) },
		      timeout))
		fail("Rank ", zcoll_rank(comm),
		     " successfully reached monitoredBarrier, but received errors while waiting for send/recv from rank 0.");
}

/* One at a time, so that a higher rank's death is not blamed on a lower one. */
static void await_each(zcoll_comm *comm, int size, milliseconds timeout)
{
	auto start = Clock::now();

	for (int peer = 1; peer < size; peer++) {
		auto spent = duration_cast<milliseconds>(Clock::now() - start);
		int32_t here = 0;

		if (exchange(comm, word(ZCOLL_RECV, peer, here),
			     timeout - spent))
			continue;
		if (spent >= timeout)
			fail("Rank 0 timed out in monitoredBarrier after ",
			     timeout.count(),
			     " ms, with no time left for rank ", peer);
		fail("[Rank 0]: Rank ", peer,
		     " failed to pass monitoredBarrier in ", timeout.count(),
		     " ms");
	}
}

static void await_all(zcoll_comm *comm, int size, milliseconds timeout)
{
	std::vector<zcoll_message> messages;
	std::vector<int32_t> here(size);
	std::vector<int> missing;

	for (int peer = 1; peer < size; peer++)
		messages.push_back(word(ZCOLL_RECV, peer, here[peer]));
	if (exchange(comm, messages, timeout))
		return;
	for (int peer = 1; peer < size; peer++)
		if (!here[peer])
			missing.push_back(peer);
	fail("[Rank 0]: Ranks ", c10::Join(", ", missing),
	     " failed to pass monitoredBarrier in ", timeout.count(), " ms");
}

static void answer_all(zcoll_comm *comm, int size, milliseconds timeout)
{
	std::vector<zcoll_message> messages;
	int32_t passed = 1;

	for (int peer = 1; peer < size; peer++)
		messages.push_back(word(ZCOLL_SEND, peer, passed));
	if (!exchange(comm, messages, timeout))
		fail("[Rank 0]: all ranks reached monitoredBarrier, but not all could be told so");
}

/*
 * The time runs from rank 0's arrival, for which the others wait as long as for
 * any rank. It does not queue behind collectives, which may be the ones that hang.
 */
void Backend::monitoredBarrier(const c10d::BarrierOptions &opts, bool all_ranks)
{
	milliseconds patience = group_->timeout;
	auto timeout = opts.timeout.count() < 0 ? patience : opts.timeout;
	Comm comm = group_->comm();

	if (BlockingCall::is_inside(comm.get()))
		raise(-EDEADLK,
		      "a signal handler cannot use the process group whose call it has interrupted");
	if (size_ == 1)
		return;
	if (rank_) {
		report(comm.get(), patience + timeout);
		return;
	}
	(all_ranks ? await_all : await_each)(comm.get(), size_, timeout);
	answer_all(comm.get(), size_, patience);
}

} // namespace zcoll
