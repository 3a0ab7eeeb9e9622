// SPDX-License-Identifier: MIT
/* Error messages, option parsing and job identity, for all subcommands. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/parse.h"
#include "cli.h"

char program_name[32] = "zcoll";

/* Each message is one write, so that those of several ranks do not mix. */
void print_error(const char *fmt, ...)
{
	char text[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	fprintf(stderr, "%s: %s\n", program_name, text);
}

int usage_error(const char *fmt, ...)
{
	char text[768];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	print_error("%s\nTry '%s --help'.", text, program_name);
	return EXIT_USAGE;
}

/* Explains a ':' or '?' from getopt_long(), whose optstring starts with ':'. */
const char *option_problem(int opt, char **argv)
{
	static char text[256];
	const char *word = argv[optind - 1];

	if (opt == ':')
		snprintf(text, sizeof(text), "%s needs a value", word);
	else if (!optopt)
		snprintf(text, sizeof(text), "unknown option '%s'", word);
	else if (!strncmp(word, "--", 2) && strchr(word, '='))
		snprintf(text, sizeof(text), "bad option '%s'", word);
	else
		snprintf(text, sizeof(text), "unknown option '-%c'", optopt);
	return text;
}

int help_or_error(int opt, char **argv, const char *help)
{
	if (opt != 'h')
		return usage_error("%s", option_problem(opt, argv));
	fputs(help, stdout);
	return EXIT_SUCCESS;
}

bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *val)
{
	return zcoll_parse_number(text, val) && *val >= min && *val <= max;
}

bool parse_real(const char *text, double min, double max, double *val)
{
	char number[64], *end;

	if (!zcoll_parse_text(text, number, sizeof(number)))
		return false;
	*val = strtod(number, &end);
	return end != number && !*end && *val >= min && *val <= max;
}

bool parse_seconds(const char *text, double min, double max, double *val)
{
	uint64_t ns;

	if (!zcoll_parse_duration(text, &ns))
		return false;
	*val = (double)ns / 1e9;
	return *val >= min && *val <= max;
}

bool parse_bytes(const char *text, uint64_t *val)
{
	return zcoll_parse_size(text, 1, val) && *val != UINT64_MAX;
}

/* Makes a value for ZCOLL_ROOT that no other job has or can guess. */
int make_root_name(char root[ROOT_NAME_SIZE])
{
	uint64_t bits[2];

	if (getrandom(bits, sizeof(bits), 0) < 0)
		return -errno;
	snprintf(root, ROOT_NAME_SIZE, "@zcoll-%016" PRIx64 "%016" PRIx64,
		 bits[0], bits[1]);
	return 0;
}

static int set_number(const char *name, int val)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", val);
	return setenv(name, text, 1);
}

int set_identity(int rank, int size, const char *root)
{
	if (set_number("ZCOLL_RANK", rank) || set_number("ZCOLL_SIZE", size) ||
	    setenv("ZCOLL_ROOT", root, 1) || setenv("ZCOLL_LAUNCH", root, 1))
		return -errno;
	return 0;
}
