// SPDX-License-Identifier: MIT
/* zcoll report: the options, and the messages for a trace that cannot be read. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "report.h"

static const char help[] =
	"Usage: zcoll report [OPTION]... FILE\n"
	"Sum up a trace from zcoll trace: time, bytes and bandwidth by operation, size\n"
	"and path, waiting against working, and which rank made the others wait.\n"
	"FILE may be gzipped, or - for standard input.\n\n"
	"      --json       print one JSON object\n"
	"      --html PAGE  write one self-contained page with a timeline and plots,\n"
	"                   and print nothing\n"
	"  -h, --help       show this help\n";

/* Returns the reason that nothing can be reported, or NULL. */
static const char *read_profile(struct profile *profile, FILE *file)
{
	int first = ungetc(getc(file), file);

	profile->reading = read_events(file, profile_take, profile);
	if (ferror(file))
		return errno == EBADMSG ? "its gzipped data is damaged" :
					  strerror(errno);
	if (first == EOF)
		return "it is empty";
	if (profile->recognised)
		return NULL;
	if (profile->reading == READ_CUT_SHORT)
		return "it ends before its first event";
	return "it is not a trace from zcoll trace (parts need 'zcoll trace --merge' first)";
}

static bool load(struct profile *profile, const char *path)
{
	const char *why;
	FILE *file = open_trace(path, &why);

	if (file) {
		why = read_profile(profile, file);
		fclose(file);
	}
	if (why) {
		print_error("cannot read %s: %s", path, why);
		return false;
	}
	if (profile->major > TRACE_MAJOR) {
		print_error(
			"%s has format version %.0f.%.0f, and this zcoll reads up to %d.x: use a newer one",
			path, profile->major, profile->minor, TRACE_MAJOR);
		return false;
	}
	if (profile->reading != READ_ALL)
		print_error("%s is %s; reporting what comes before", path,
			    profile->reading == READ_DAMAGED ? "damaged" :
							       "cut short");
	profile_finish(profile);
	return true;
}

static bool save_page(const struct profile *profile, const char *path,
		      const char *trace)
{
	FILE *file = fopen(path, "we");
	bool failed;

	if (file) {
		write_profile_page(file, profile, basename(trace));
		failed = ferror(file);
		if (!fclose(file) && !failed)
			return true;
	}
	print_error("cannot write %s: %s", path, strerror(errno));
	return false;
}

static bool same_file(const char *one, const char *other)
{
	struct stat a, b;

	return !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static int report(const char *path, bool json, const char *page)
{
	struct profile *profile = zeroed(1, sizeof(*profile));
	bool ok;

	if (page)
		profile->slices = zeroed(MAX_SLICES, sizeof(struct slice));
	ok = load(profile, path) && (!page || save_page(profile, page, path));
	if (ok && json)
		write_profile_json(stdout, profile);
	else if (ok && !page)
		print_profile(profile);
	profile_free(profile);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int cmd_report(int argc, char **argv)
{
	const char *page = NULL;
	bool json = false;
	const struct cli_option options[] = {
		{ "json", .flag = &json },
		{ "html", .text = &page },
		{ 0 },
	};
	int status = parse_options(argc, argv, help, options, ANY_OPERANDS);

	if (status >= 0)
		return status;
	if (optind != argc - 1)
		return usage_error(page ? "give one trace, besides the page" :
					  "give one trace");
	if (page && same_file(page, argv[optind]))
		return usage_error("the page would overwrite the trace");
	return report(argv[optind], json, page);
}
