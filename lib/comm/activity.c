// SPDX-License-Identifier: MIT
/* Claims and writes a thread's activity entry in the flight recorder. */
#include "comm/activity.h"
#include "core/recorder.h"

/* A bit for each activity entry that is taken; atomic. */
static unsigned int taken;
static uint64_t stamps;

/* This thread's entry, or NULL. It holds a reference to the arena. */
static __thread struct zcoll_activity *entry;
static __thread unsigned int entry_bit;

static void claim_entry(void)
{
	struct zcoll_arena *arena;

	if (!zcoll_arena_refs() || zcoll_arena_get(&arena))
		return;
	for (int i = 0; i < ZCOLL_MAX_ACTIVITIES; i++) {
		if (__atomic_fetch_or(&taken, BIT(i), __ATOMIC_ACQUIRE) &
		    BIT(i))
			continue;
		entry = &arena->head->recorder.activities[i];
		entry_bit = BIT(i);
		return;
	}
	zcoll_arena_put();
}

static void release_entry(void)
{
	store_relaxed(&entry->stamp, 0);
	entry = NULL;
	__atomic_fetch_and(&taken, ~entry_bit, __ATOMIC_RELEASE);
	zcoll_arena_put();
}

void zcoll_activity_set(const char *what)
{
	if (what && !entry)
		claim_entry();
	if (!entry)
		return;
	if (!what) {
		release_entry();
		return;
	}
	zcoll_record_unstamp(&entry->stamp);
	store_relaxed(&entry->since_ns, now_ns());
	zcoll_record_text(entry->text, sizeof(entry->text), what);
	store_release(&entry->stamp,
		      __atomic_add_fetch(&stamps, 1, __ATOMIC_RELAXED));
}

bool zcoll_activity_is_set(void)
{
	return entry;
}

void zcoll_activity_forget(void)
{
	entry = NULL;
	taken = 0;
}
