// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/error.h"
#include "base/settings.h"

#define PREFIX "ZCOLL_"
#define MAX_NAME 64
#define DEFAULT_TIMEOUT_NS (600 * NSEC_PER_SEC)

static const char *const known_names[] = {
	"ZCOLL_ALGORITHM",   "ZCOLL_INTERFACES",
	"ZCOLL_JOB",	     "ZCOLL_JOB_RANK",
	"ZCOLL_JOB_SIZE",    "ZCOLL_MPI",
	"ZCOLL_PATHS",	     "ZCOLL_PROFILER_PLUGIN",
	"ZCOLL_RANK",	     "ZCOLL_ROOT",
	"ZCOLL_SIMD",	     "ZCOLL_SIZE",
	"ZCOLL_STATS",	     "ZCOLL_TIMEOUT",
	"ZCOLL_TRACE_DIR",   "ZCOLL_TRACE_MAX_KIB",
	"ZCOLL_TUNING",	     "ZCOLL_WORKER_RANK",
	"ZCOLL_WORKER_SIZE",
};

const char *zcoll_getenv(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

int zcoll_getenv_int(const char *name, int min, int max, int *value)
{
	const char *text = zcoll_getenv(name);
	char *end;
	long number;

	if (!text)
		return zcoll_error(-EINVAL, "%s is not set", name);
	number = strtol(text, &end, 10);
	if (end == text || *end || number < min || number > max)
		return zcoll_error(-EINVAL,
				   "%s=%s: expected a number from %d to %d",
				   name, text, min, max);
	*value = (int)number;
	return 0;
}

static int find_path(const char *word, size_t len)
{
	const char *name;

	for (int path = 0; (name = zcoll_path_name(path)); path++)
		if (strlen(name) == len && !strncasecmp(word, name, len))
			return path;
	return -1;
}

int zcoll_parse_paths(const char *what, const char *list, unsigned int *paths)
{
	static const char separators[] = ", \t";
	const char *word = list + strspn(list, separators);

	*paths = 0;
	do {
		size_t len = strcspn(word, separators);
		int path = find_path(word, len);

		if (path < 0)
			return zcoll_error(
				-EINVAL,
				"%s=%s: \"%.*s\" is not one of shm, cma, map, pin, dma, rdma, verbs, tcp",
				what, list, (int)len, word);
		*paths |= BIT(path);
		word += len + strspn(word + len, separators);
	} while (*word);
	return 0;
}

/* Not strtod(), which follows the locale and takes "inf" and hexadecimal. */
static bool parse_duration(const char *text, uint64_t *ns)
{
	static const struct {
		const char *suffix;
		uint64_t ns;
	} units[] = {
		{ "", NSEC_PER_SEC },	      { "ms", NSEC_PER_MSEC },
		{ "s", NSEC_PER_SEC },	      { "m", 60 * NSEC_PER_SEC },
		{ "h", 3600 * NSEC_PER_SEC },
	};
	static const char digits[] = "0123456789";
	size_t whole = strspn(text, digits);
	const char *fraction = text + whole + (text[whole] == '.');
	size_t decimals = strspn(fraction, digits);

	if (!whole && !decimals)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		uint64_t unit = units[i].ns;

		if (strcmp(fraction + decimals, units[i].suffix) != 0)
			continue;
		if (__builtin_mul_overflow(strtoull(text, NULL, 10), unit, ns))
			*ns = UINT64_MAX;
		for (size_t d = 0; d < decimals; d++) {
			unit /= 10;
			*ns = time_add(*ns, unit * (fraction[d] - '0'));
		}
		return true;
	}
	return false;
}

static int read_timeout(uint64_t *ns)
{
	const char *text = zcoll_getenv("ZCOLL_TIMEOUT");

	if (!text)
		*ns = DEFAULT_TIMEOUT_NS;
	else if (!strcmp(text, "none"))
		*ns = 0;
	else if (!parse_duration(text, ns))
		return zcoll_error(
			-EINVAL,
			"ZCOLL_TIMEOUT=%s: expected a time such as 30, 30s, 500ms or 10m, or none",
			text);
	if (!*ns)
		*ns = UINT64_MAX;
	return 0;
}

/* Levenshtein distance, ignoring case. @len is below MAX_NAME. */
static size_t edit_distance(const char *name, size_t len, const char *known)
{
	size_t row[MAX_NAME];

	for (size_t i = 0; i <= len; i++)
		row[i] = i;
	for (; *known; known++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= len; i++) {
			size_t swap = diagonal +
				      !!strncasecmp(&name[i - 1], known, 1);

			diagonal = row[i];
			row[i] = min_size(swap,
					  min_size(row[i], row[i - 1]) + 1);
		}
	}
	return row[len];
}

const char *zcoll_nearest_name(const char *name, size_t len,
			       const char *const *names, size_t count)
{
	const char *nearest = NULL;
	size_t least = SIZE_MAX;

	len = min_size(len, MAX_NAME - 1);
	for (size_t i = 0; i < count; i++) {
		size_t distance = edit_distance(name, len, names[i]);

		if (!distance && !strncmp(name, names[i], len))
			return NULL;
		if (distance < least) {
			least = distance;
			nearest = names[i];
		}
	}
	return nearest;
}

static void notice_unknown_names(void)
{
	char text[ZCOLL_MESSAGE_SIZE] = "";

	for (char **entry = environ; entry && *entry; entry++) {
		size_t len = min_size(strcspn(*entry, "="), MAX_NAME - 1);
		const char *nearest;

		if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0)
			continue;
		nearest = zcoll_nearest_name(*entry, len, known_names,
					     ARRAY_SIZE(known_names));
		if (nearest)
			zcoll_append(text, sizeof(text),
				     "%s%.*s (did you mean %s?)",
				     *text ? ", " : "", (int)len, *entry,
				     nearest);
	}
	if (*text)
		zcoll_notice("ignoring unknown setting %s", text);
}

int zcoll_settings_read(struct zcoll_settings *settings)
{
	const char *paths = zcoll_getenv("ZCOLL_PATHS");
	int stats = 0;
	int err;

	notice_unknown_names();
	settings->paths = 0;
	snprintf(settings->algorithm, sizeof(settings->algorithm), "%s",
		 zcoll_getenv("ZCOLL_ALGORITHM") ?: "");
	err = read_timeout(&settings->timeout_ns);
	if (!err && paths)
		err = zcoll_parse_paths("ZCOLL_PATHS", paths, &settings->paths);
	if (!err && zcoll_getenv("ZCOLL_STATS"))
		err = zcoll_getenv_int("ZCOLL_STATS", 0, 1, &stats);
	settings->stats = stats;
	return err;
}
