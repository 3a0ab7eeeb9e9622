// SPDX-License-Identifier: MIT
/* Reading the ZCOLL_* environment variables, and warning of misspelt ones. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/settings.h"

#define PREFIX "ZCOLL_"
#define MAX_NAME 64
#define DEFAULT_TIMEOUT_NS (600 * NSEC_PER_SEC)

static const char *const known_names[] = {
	"ZCOLL_ALGORITHM",
	"ZCOLL_AUTOTUNE",
	"ZCOLL_INTERFACES",
	"ZCOLL_JOB",
	"ZCOLL_JOB_ORIGIN",
	"ZCOLL_JOB_RANK",
	"ZCOLL_JOB_SIZE",
	"ZCOLL_LAUNCH",
	"ZCOLL_MODULE",
	"ZCOLL_MPI",
	"ZCOLL_MPI_COLLECTIVES",
	"ZCOLL_MPI_SUMMARY",
	"ZCOLL_MPI_VERIFY",
	"ZCOLL_PATHS",
	"ZCOLL_PROFILER_PLUGIN",
	"ZCOLL_RANK",
	"ZCOLL_REDUCE_ORDER",
	"ZCOLL_REPLACE_GLOO",
	"ZCOLL_ROOT",
	"ZCOLL_SIMD",
	"ZCOLL_SIZE",
	"ZCOLL_STATS",
	"ZCOLL_TEST_PLACEMENT",
	"ZCOLL_THREADS",
	"ZCOLL_TIMEOUT",
	"ZCOLL_TRACE_DIR",
	"ZCOLL_TRACE_MAX_KIB",
	"ZCOLL_TRAFFIC_CLASS",
	"ZCOLL_TUNING",
	"ZCOLL_WORKER_ORIGIN",
	"ZCOLL_WORKER_RANK",
	"ZCOLL_WORKER_SIZE",
};

const char *zcoll_getenv(const char *name)
{
	const char *value = getenv(name);

	return zcoll_is_blank(value) ? NULL : value;
}

/* Returns the value of @name, or NULL if it selects the default. */
static const char *get_choice(const char *name)
{
	const char *value = zcoll_getenv(name);

	return zcoll_is_automatic(value) ? NULL : value;
}

const char *zcoll_getenv_simd(char name[ZCOLL_SIMD_NAME_SIZE])
{
	const char *text = get_choice("ZCOLL_SIMD");

	if (!text)
		return NULL;
	zcoll_parse_name(text, " -_", name, ZCOLL_SIMD_NAME_SIZE);
	return name;
}

int zcoll_getenv_int(const char *name, int min, int max, int *value)
{
	const char *text = zcoll_getenv(name);
	uint64_t number;

	if (!text)
		return zcoll_error(-EINVAL, "%s is not set", name);
	if (!zcoll_parse_number(text, &number) || number > INT_MAX ||
	    (int)number < min || (int)number > max)
		return zcoll_error(-EINVAL,
				   "%s=%s: expected a number from %d to %d",
				   name, text, min, max);
	*value = (int)number;
	return 0;
}

int zcoll_getenv_traffic_class(int *traffic_class)
{
	*traffic_class = ZCOLL_NO_TRAFFIC_CLASS;
	if (!get_choice("ZCOLL_TRAFFIC_CLASS"))
		return 0;
	return zcoll_getenv_int("ZCOLL_TRAFFIC_CLASS", 0, UINT8_MAX,
				traffic_class);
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
	static const char separators[] = ZCOLL_LIST_SEPARATORS;
	const char *word = list + strspn(list, separators);

	*paths = 0;
	do {
		size_t len = strcspn(word, separators);
		int path = find_path(word, len);

		if (path < 0)
			return zcoll_error(
				-EINVAL,
				"%s=%s: \"%.*s\" is not one of shm, cma, map, pin, dma, rdma, verbs, tcp, ofi",
				what, list, (int)len, word);
		*paths |= BIT(path);
		word += len + strspn(word + len, separators);
	} while (*word);
	return 0;
}

static int read_timeout(uint64_t *ns)
{
	const char *text = get_choice("ZCOLL_TIMEOUT");

	*ns = DEFAULT_TIMEOUT_NS;
	if (text && !zcoll_parse_timeout(text, ns))
		return zcoll_error(
			-EINVAL,
			"ZCOLL_TIMEOUT=%s: expected a time such as 30, 30s, 500ms or 10min, or none",
			text);
	return 0;
}

static int read_threads(struct zcoll_settings *settings)
{
	int threads = 0, err = 0;

	settings->threads_fixed = get_choice("ZCOLL_THREADS");
	if (settings->threads_fixed)
		err = zcoll_getenv_int("ZCOLL_THREADS", 1, ZCOLL_MAX_THREADS,
				       &threads);
	settings->threads = threads;
	return err;
}

static int read_switch(const char *name, bool *on)
{
	const char *text = zcoll_getenv(name);

	*on = false;
	if (text && !zcoll_parse_bool(text, on))
		return zcoll_error(
			-EINVAL,
			"%s=%s: expected 1 or 0, true or false, yes or no, on or off",
			name, text);
	return 0;
}

bool zcoll_module_is_allowed(void)
{
	const char *text = zcoll_getenv("ZCOLL_MODULE");
	bool on;

	return !text || !zcoll_parse_bool(text, &on) || on;
}

static int read_order(bool *by_placement)
{
	const char *text = get_choice("ZCOLL_REDUCE_ORDER");

	*by_placement = text && zcoll_is_word(text, "placement");
	if (text && !*by_placement && !zcoll_is_word(text, "rank"))
		return zcoll_error(
			-EINVAL,
			"ZCOLL_REDUCE_ORDER=%s: expected rank or placement",
			text);
	return 0;
}

static int read_autotune(enum zcoll_autotune *autotune)
{
	const char *text = get_choice("ZCOLL_AUTOTUNE");
	bool on;

	if (!text)
		*autotune = ZCOLL_AUTOTUNE_AUTO;
	else if (zcoll_is_word(text, "show"))
		*autotune = ZCOLL_AUTOTUNE_SHOW;
	else if (zcoll_parse_bool(text, &on))
		*autotune = on ? ZCOLL_AUTOTUNE_ON : ZCOLL_AUTOTUNE_OFF;
	else
		return zcoll_error(
			-EINVAL,
			"ZCOLL_AUTOTUNE=%s: expected on, off, auto or show",
			text);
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
	const char *algorithm = get_choice("ZCOLL_ALGORITHM");
	const char *paths = get_choice("ZCOLL_PATHS");
	int traffic_class, err;
	bool unused;

	notice_unknown_names();
	*settings = (struct zcoll_settings){ .made_by = "init" };
	if (algorithm && !zcoll_is_none(algorithm))
		zcoll_parse_name(algorithm, " \t", settings->algorithm,
				 sizeof(settings->algorithm));
	err = read_timeout(&settings->timeout_ns)		 ?:
		      read_threads(settings)			 ?:
		      read_switch("ZCOLL_MODULE", &unused)	 ?:
		      zcoll_getenv_traffic_class(&traffic_class) ?:
		      read_order(&settings->by_placement);
	if (!err && paths)
		err = zcoll_parse_paths("ZCOLL_PATHS", paths, &settings->paths);
	return err					  ?:
		       read_autotune(&settings->autotune) ?:
		       read_switch("ZCOLL_STATS", &settings->stats);
}
