// SPDX-License-Identifier: MIT
/* The parser of tuning files. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/error.h"
#include "base/tuning.h"
#include "base/parse.h"
#include "base/settings.h"
#include "topo/tuning_file.h"

#define MAX_FILE_BYTES (64 * KIB)
#define GIB (1024 * MIB)
#define MAX_RANKS 1024
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define FIELD(name) #name, offsetof(struct zcoll_tuning, name)

const struct zcoll_threshold zcoll_thresholds[] = {
	{ FIELD(map_min), 0, ZCOLL_NEVER, 1, ZCOLL_FIXED_LIBRARY },
	{ FIELD(pin_min), 0, ZCOLL_NEVER, 1, ZCOLL_FIXED_ORDINARY },
	{ FIELD(pin_eager), 0, ZCOLL_NEVER, 1, ZCOLL_FIXED_ORDINARY },
	{ FIELD(cma_min), 0, ZCOLL_NEVER, 1, ZCOLL_FIXED_ORDINARY },
	{ FIELD(cma_send_min), 0, ZCOLL_NEVER, 1, ZCOLL_FIXED_SEND },
	{ FIELD(broadcast_min), 0, ZCOLL_NEVER, 1, ZCOLL_FIXED_BROADCAST },
	{ FIELD(stream_min), 0, ZCOLL_NEVER, 1, ZCOLL_OUTPUT_OPTIONS },
	{ FIELD(lane), ZCOLL_MIN_LANE, GIB, ZCOLL_MIN_LANE,
	  ZCOLL_WINDOW_OPTIONS },
	{ FIELD(slice), ZCOLL_MIN_LANE, GIB, ZCOLL_MIN_LANE,
	  ZCOLL_WINDOW_OPTIONS },
	{ FIELD(reduce_all), 0, ZCOLL_NEVER, 1, ZCOLL_REDUCE_OPTIONS },
	{ 0 },
};

static const char units[] = "KMG";

struct zcoll_size_text zcoll_size_text(size_t bytes)
{
	struct zcoll_size_text size;
	int unit = 0;

	for (; bytes && !(bytes % KIB) && units[unit]; unit++)
		bytes /= KIB;
	snprintf(size.text, sizeof(size.text), "%zu%.*s", bytes, !!unit,
		 units + unit - !!unit);
	return size;
}

void zcoll_tuning_tidy(char *line)
{
	char *to = line;

	for (const char *from = line; *from && *from != '#'; from++) {
		if (!strchr(" \t\r", *from))
			*to++ = *from;
		else if (to > line && to[-1] != ' ')
			*to++ = ' ';
	}
	to[to > line && to[-1] == ' ' ? -1 : 0] = '\0';
}

/* Cuts a tidied @line down to its key, in lower case, and returns the value. */
static const char *split(char *line)
{
	char *end = line + strcspn(line, " =:");
	char *value = end;

	value += *value == ' ';
	value += *value == '=' || *value == ':';
	*end = '\0';
	zcoll_parse_name(line, "", line, end - line + 1);
	zcoll_parse_text(value, value, strlen(value) + 1);
	return value;
}

static int wrong_format(void)
{
	return zcoll_error(-EINVAL,
			   "not a tuning file, which starts with \"%s %d\"",
			   ZCOLL_TUNING_FORMAT, ZCOLL_TUNING_VERSION);
}

static int parse_header(const char *format, const char *version)
{
	uint64_t number;

	if (strcmp(format, ZCOLL_TUNING_FORMAT) != 0 ||
	    !zcoll_parse_number(version, &number) || !number)
		return wrong_format();
	if (number > ZCOLL_TUNING_VERSION)
		return zcoll_error(
			-EINVAL,
			"version %.20s is from a later zcoll; this one reads up to version %d",
			version, ZCOLL_TUNING_VERSION);
	return 0;
}

static int parse_cpu(struct zcoll_machine *machine, const char *value)
{
	if (!*value || strlen(value) >= sizeof(machine->cpu))
		return zcoll_error(
			-EINVAL, "cpu: expected a name of 1 to %zu characters",
			sizeof(machine->cpu) - 1);
	memcpy(machine->cpu, value, strlen(value) + 1);
	return 0;
}

static int parse_caches(struct zcoll_machine *machine, const char *value)
{
	const char *rest = value;

	for (size_t i = 0; rest && i < ARRAY_SIZE(machine->caches); i++) {
		rest += strspn(rest, ZCOLL_LIST_SEPARATORS);
		rest = zcoll_scan_size(rest, 1, &machine->caches[i]);
	}
	if (!rest || *rest)
		return zcoll_error(
			-EINVAL,
			"caches = %.40s: expected three sizes, such as 32K 1M 32M",
			value);
	return 0;
}

static int parse_ranks(size_t *ranks, const char *value)
{
	if (!zcoll_parse_number(value, ranks) || !*ranks || *ranks > MAX_RANKS)
		return zcoll_error(
			-EINVAL,
			"ranks = %.40s: expected a number from 1 to %d", value,
			MAX_RANKS);
	return 0;
}

static int parse_threshold(const struct zcoll_threshold *which,
			   const char *value, size_t *bytes)
{
	if (!zcoll_parse_size(value, 1, bytes))
		return zcoll_error(
			-EINVAL,
			"%s = %.40s: expected a size such as 512, 4K or 1.5M",
			which->name, value);
	if (*bytes < which->least || *bytes > which->most)
		return zcoll_error(-EINVAL,
				   "%s = %.40s: expected a size from %s to %s",
				   which->name, value,
				   zcoll_size_text(which->least).text,
				   zcoll_size_text(which->most).text);
	if (*bytes % which->unit)
		return zcoll_error(-EINVAL,
				   "%s = %.40s: expected a multiple of %zu",
				   which->name, value, which->unit);
	return 0;
}

static int unknown_key(const char *key)
{
	const char *names[3 + ZCOLL_NR_THRESHOLDS] = { "cpu", "caches",
						       "ranks" };
	size_t count = 3;

	for_each_threshold(which)
		names[count++] = which->name;
	return zcoll_error(-EINVAL, "unknown key \"%.40s\" (did you mean %s?)",
			   key,
			   zcoll_nearest_name(key, strlen(key), names, count));
}

static int mark_seen(int *seen, const char *key, int line)
{
	if (*seen)
		return zcoll_error(-EINVAL, "%s is already set on line %d", key,
				   *seen);
	*seen = line;
	return 0;
}

static int parse_pair(struct zcoll_tuning_file *file, int line, const char *key,
		      const char *value)
{
	if (!strcmp(key, "cpu"))
		return mark_seen(&file->cpu_line, key, line) ?:
			       parse_cpu(&file->machine, value);
	if (!strcmp(key, "caches"))
		return mark_seen(&file->caches_line, key, line) ?:
			       parse_caches(&file->machine, value);
	if (!strcmp(key, "ranks"))
		return mark_seen(&file->ranks_line, key, line) ?:
			       parse_ranks(&file->ranks, value);
	for_each_threshold(which) {
		int *seen = &file->lines[which - zcoll_thresholds];
		size_t *bytes = zcoll_threshold_in(&file->values, which);

		if (!strcmp(key, which->name))
			return mark_seen(seen, key, line) ?:
				       parse_threshold(which, value, bytes);
	}
	return unknown_key(key);
}

/* Messages quote the file, so nothing unprintable may pass outside a comment. */
static int check_bytes(const char *line, size_t len)
{
	bool comment = false;

	for (size_t i = 0; i < len; i++) {
		unsigned char byte = line[i];

		comment |= byte == '#';
		if (byte == '\t' || (byte == '\r' && i + 1 == len) ||
		    (byte >= ' ' && (byte <= '~' || comment)))
			continue;
		return zcoll_error(
			-EINVAL,
			"byte 0x%02x in column %zu is not plain ASCII text",
			byte, i + 1);
	}
	return 0;
}

/* @end may be written to. @line is left at the one that is at fault. */
static int parse(char *text, char *end, struct zcoll_tuning_file *file,
		 int *line)
{
	bool begun = false;

	*end = '\n';
	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	for (char *next; text < end; text = next + 1, ++*line) {
		const char *value;
		int err;

		next = rawmemchr(text, '\n');
		err = check_bytes(text, next - text);
		if (err)
			return err;
		*next = '\0';
		zcoll_tuning_tidy(text);
		if (!*text)
			continue;
		value = split(text);
		err = begun ? parse_pair(file, *line, text, value) :
			      parse_header(text, value);
		if (err)
			return err;
		begun = true;
	}
	*line = 1;
	return begun ? 0 : wrong_format();
}

/* Returns the length. Opening a FIFO or a device may block, or act on it. */
static ssize_t read_whole_file(const char *path, char *text)
{
	struct stat status;
	ssize_t len = 0, got;
	int fd;

	if (stat(path, &status))
		return zcoll_error(-EINVAL, "%m");
	if (!S_ISREG(status.st_mode))
		return zcoll_error(-EINVAL, "%s",
				   S_ISDIR(status.st_mode) ?
					   "a folder, not a file" :
					   "not a regular file");
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return zcoll_error(-EINVAL, "%m");
	while ((got = TEMP_FAILURE_RETRY(
			read(fd, text + len, MAX_FILE_BYTES + 1 - len))) > 0)
		len += got;
	if (got < 0)
		len = zcoll_error(-EINVAL, "%m");
	else if ((size_t)len > MAX_FILE_BYTES)
		len = zcoll_error(-EINVAL,
				  "too long for a tuning file: over %zu KiB",
				  MAX_FILE_BYTES / KIB);
	close(fd);
	return len;
}

int zcoll_tuning_read(const char *path, struct zcoll_tuning_file *file)
{
	char *text = malloc(MAX_FILE_BYTES + 1);
	int line = 1, err;
	ssize_t len;

	*file = (struct zcoll_tuning_file){ 0 };
	if (!text)
		return zcoll_no_memory();
	len = read_whole_file(path, text);
	err = len < 0 ? (int)len : parse(text, text + len, file, &line);
	free(text);
	if (len < 0)
		zcoll_set_error("%.300s: %s", path, zcoll_last_error());
	else if (err)
		zcoll_set_error("%.300s:%d: %s", path, line,
				zcoll_last_error());
	return err;
}

unsigned int zcoll_tuning_apply(struct zcoll_tuning_file *file,
				struct zcoll_tuning *tuning)
{
	unsigned int fixed = 0;

	for_each_threshold(which) {
		if (!file->lines[which - zcoll_thresholds])
			continue;
		*zcoll_threshold_in(tuning, which) =
			*zcoll_threshold_in(&file->values, which);
		fixed |= which->fixes;
	}
	return fixed;
}
