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

#define MAX_OPTIONS 16
/* getopt_long() returns an option's letter, or else its index plus this. */
#define NO_LETTER 256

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

static bool take_value(const struct cli_option *option)
{
	uint64_t *whole = option->number ?: option->bytes;

	if (option->flag)
		*option->flag = true;
	if (option->text)
		*option->text = optarg;
	if (option->seconds)
		return parse_seconds(optarg, option->min, option->max,
				     option->seconds);
	if (!whole)
		return true;
	return (option->bytes ? parse_bytes : zcoll_parse_number)(optarg,
								  whole) &&
	       (double)*whole >= option->min && (double)*whole <= option->max;
}

int parse_options(int argc, char **argv, const char *help,
		  const struct cli_option *options, enum operands operands)
{
	struct option known[MAX_OPTIONS + 2] = { 0 };
	char letters[2 * MAX_OPTIONS + 4] = "+:h";
	const char *optstring = letters + (operands != COMMAND_OPERANDS);
	int nr, opt;

	for (nr = 0; nr < MAX_OPTIONS && options[nr].name; nr++) {
		const struct cli_option *option = &options[nr];

		known[nr] = (struct option){ option->name, !option->flag, NULL,
					     option->letter ?: NO_LETTER + nr };
		if (option->letter)
			zcoll_append(letters, sizeof(letters), "%c%s",
				     option->letter, option->flag ? "" : ":");
	}
	known[nr] = (struct option){ "help", no_argument, NULL, 'h' };
	while ((opt = getopt_long(argc, argv, optstring, known, NULL)) != -1) {
		int at = 0;

		while (at < nr && known[at].val != opt)
			at++;
		if (at == nr)
			return help_or_error(opt, argv, help);
		if (!take_value(&options[at]))
			return usage_error(options[at].complaint, optarg);
	}
	if (operands == NO_OPERANDS && optind < argc)
		return usage_error("unexpected argument '%s'", argv[optind]);
	return -1;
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
