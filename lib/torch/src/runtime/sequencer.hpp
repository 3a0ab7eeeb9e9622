/* SPDX-License-Identifier: MIT */
/*
 * The library orders collectives by when they are started. One whose arguments
 * are not known yet reserves its place here, and those after it wait in line.
 */
#pragma once

#include <list>

#include "process.hpp"

namespace zcoll
{

class Sequencer
{
public:
	/* Starts collectives. It neither throws nor waits. */
	using Starter = std::function<void()>;
	using Place = std::list<Starter>::iterator;

	/* Whether a new collective may start without a place. */
	bool is_clear(const Guard &held) const;

	Place reserve(const Guard &held);

	/* @starter runs after those of all earlier places, on any thread. */
	void fill(Place place, Starter starter);

private:
	/* Under the lock. A place stays, empty, while its starter runs. */
	std::list<Starter> places_;
};

} // namespace zcoll
