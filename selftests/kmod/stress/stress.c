// SPDX-License-Identifier: MIT
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "stress.h"

static __thread uint64_t state;

void dice_seed(uint64_t seed)
{
	state = seed;
}

void dice_start(void)
{
	const char *given = getenv("TEST_SEED");
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	state = given && *given ? strtoull(given, NULL, 0) :
				  (uint64_t)now.tv_sec << 30 ^ now.tv_nsec;
	dprintf(STDOUT_FILENO, "# TEST_SEED=%#" PRIx64 "\n", state);
}

uint64_t dice_next(void)
{
	uint64_t x = state += 0x9e3779b97f4a7c15;

	x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
	x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
	return x ^ x >> 32;
}

long amount(const char *name, long usual)
{
	const char *given = getenv(name);

	return given && *given ? strtol(given, NULL, 0) : usual;
}

/* @path is a task's stat file. Its state follows the name. */
static bool is_stuck(const char *path)
{
	FILE *file = fopen(path, "re");
	char text[256] = "", *end;

	if (!file)
		return false;
	end = fgets(text, sizeof(text), file) ? strrchr(text, ')') : NULL;
	fclose(file);
	return end && end[2] == 'D';
}

bool nobody_stuck(void)
{
	bool stuck = false;
	glob_t tasks;

	if (glob("/proc/[0-9]*/stat", 0, NULL, &tasks))
		return false;
	for (size_t i = 0; i < tasks.gl_pathc && !stuck; i++) {
		for (int tries = 0; !stuck && is_stuck(tasks.gl_pathv[i]);
		     tries++) {
			stuck = tries == 1000;
			usleep(10000);
		}
		if (stuck)
			dprintf(STDERR_FILENO, "# stuck: %s\n",
				tasks.gl_pathv[i]);
	}
	globfree(&tasks);
	return !stuck;
}
