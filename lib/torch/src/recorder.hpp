/* SPDX-License-Identifier: MIT */
/*
 * The last collectives of the process, for torch's flight recorder. libtorch
 * exports only the dump of its own ring, so _recorder.py merges this one into that.
 */
#pragma once

#include <atomic>

#include <torch/csrc/distributed/c10d/Work.hpp>
#include <torch/csrc/profiler/combined_traceback.h>

#include "buffers.hpp"
#include "runtime/process.hpp"

namespace zcoll::recorder
{

enum State {
	RUNNING,
	COMPLETED,
	FAILED
};

struct Entry {
	size_t group;
	uint64_t sequence;
	c10d::OpType type;
	const char *name;
	milliseconds timeout;
	pthread_t thread;
	int64_t started_ns;
	size_t nr_inputs;
	/* Of each input, then of each output: dtype, dimensions, sizes. */
	c10::SmallVector<int64_t, 8> shapes;
	std::shared_ptr<torch::CapturedTraceback> traceback;
};

struct Description {
	std::string name, purpose;
	std::vector<uint64_t> global_ranks;
};

struct Dump {
	struct Line : Entry {
		uint64_t id;
		State state;
		int64_t ended_ns;
	};

	std::vector<Line> lines; /* the oldest first */
	std::vector<Description> groups; /* by Entry::group */
};

/* A work's hold on its entry, which counts as failed unless it is ended. */
class Ticket
{
public:
	Ticket() = default;
	Ticket(const Ticket &) = delete;

	~Ticket()
	{
		end(FAILED);
	}

	/* Takes the lock, and the GIL before that if stacks are recorded. */
	void start(size_t group, uint64_t sequence, c10d::OpType type,
		   const char *name, milliseconds timeout,
		   const Operands &operands);

	/* Takes no lock. Only the first call counts. */
	void end(State state)
	{
		if (id_ != NONE)
			finish(std::exchange(id_, NONE), state);
	}

private:
	static constexpr uint64_t NONE = -1;

	static void finish(uint64_t id, State state);

	uint64_t id_ = NONE;
};

/*
 * Gives the group's number. torch names a group only after making it, so
 * @describe is asked later: under the lock, and last by remove_group().
 */
size_t add_group(std::function<Description()> describe);
void remove_group(size_t group);

Dump dump();

} // namespace zcoll::recorder
