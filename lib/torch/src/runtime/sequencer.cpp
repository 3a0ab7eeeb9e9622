// SPDX-License-Identifier: MIT
/* Starting collectives in the order of their reservations. */
#include <utility>

#include "sequencer.hpp"

namespace zcoll
{

bool Sequencer::is_clear(const Guard &) const
{
	return places_.empty();
}

Sequencer::Place Sequencer::reserve(const Guard &)
{
	return places_.emplace(places_.end());
}

void Sequencer::fill(Place place, Starter starter)
{
	Guard held = lock();

	*place = std::move(starter);
	while (!places_.empty() && places_.front()) {
		starter = std::exchange(places_.front(), nullptr);
		held.unlock();
		starter();
		starter = nullptr;
		held.lock();
		places_.pop_front();
	}
}

} // namespace zcoll
