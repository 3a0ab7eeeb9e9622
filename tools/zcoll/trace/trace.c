// SPDX-License-Identifier: MIT
/* zcoll trace: runs a command whose ranks record part files, and merges those. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../run/run.h"
#include "trace.h"

static const char help[] =
	"Usage: zcoll trace [OPTION]... [--] COMMAND [ARGUMENT]...\n"
	"       zcoll trace [-o FILE] --merge PART_OR_FOLDER...\n"
	"Record the operations of all ranks that COMMAND starts, as one trace for\n"
	"Perfetto and zcoll report.\n\n"
	"  -o, --output FILE     the trace (default zcoll-trace.json)\n"
	"      --max-size BYTES  the most that a rank records, at about 100 bytes an\n"
	"                        operation; the rest are counted (default 256M)\n"
	"      --parts FOLDER    make this folder for the ranks' parts, and keep it\n"
	"                        (default FILE.parts-XXXXXX, removed after the merge)\n"
	"      --merge           run nothing: merge parts that are already there\n"
	"  -h, --help            show this help\n\n"
	"Ranks on other nodes need to see the folder, and to be given ZCOLL_TRACE_DIR.\n"
	"Signals are passed on. The exit status is COMMAND's, as for zcoll run; 125 if\n"
	"it succeeds but the trace cannot be written.\n";

struct trace_options {
	const char *output;
	const char *parts;
	uint64_t max_bytes;
	bool merge;
};

static void summarise(const struct parts *parts, uint64_t nr, const char *path)
{
	uint64_t dropped = 0;

	for (size_t i = 0; i < parts->nr; i++)
		dropped += parts->part[i].header.dropped;
	print_error("wrote %s: %zu rank%s, %" PRIu64 " operations, %" PRIu64
		    " dropped%s",
		    path, parts->nr, parts->nr == 1 ? "" : "s", nr, dropped,
		    dropped ? " (see --max-size, and the free space)" : "");
	if (!parts->nr)
		print_error(
			"no rank wrote a part: does the command use zcoll?");
}

static bool save(struct parts *parts, const char *path)
{
	FILE *file = fopen(path, "we");
	uint64_t nr;
	bool failed;

	if (file) {
		parts_sort(parts);
		align_clocks(parts);
		nr = write_trace(file, parts);
		failed = ferror(file);
		if (!fclose(file) && !failed) {
			summarise(parts, nr, path);
			return true;
		}
	}
	print_error("cannot write %s: %s", path, strerror(errno));
	return false;
}

/*
 * Raises the descriptor limit, because all parts are open at once, and makes a
 * file that is too large an error, not a signal.
 */
static void prepare_to_merge(void)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	signal(SIGXFSZ, SIG_IGN);
}

static int merge(const char *output, char **paths)
{
	struct parts parts = { 0 };
	bool ok = true;

	prepare_to_merge();
	for (; ok && *paths; paths++)
		ok = parts_add(&parts, *paths);
	if (ok && !parts.nr)
		print_error("there are no parts to merge");
	ok = ok && parts.nr && save(&parts, output);
	parts_free(&parts);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Checks the output before the job runs, without changing or leaving a file. */
static bool can_write(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	struct stat status;

	if (fd >= 0) {
		close(fd);
		return !unlink(path);
	}
	if (errno != EEXIST || stat(path, &status))
		return false;
	errno = EISDIR;
	return !S_ISDIR(status.st_mode) && !access(path, W_OK);
}

/* @dir gets the folder's absolute path: ranks may start anywhere. */
static bool make_folder(const struct trace_options *options, char dir[PATH_MAX])
{
	char name[PATH_MAX + 16], kib[24];

	snprintf(name, sizeof(name), "%s%s", options->parts ?: options->output,
		 options->parts ? "" : ".parts-XXXXXX");
	if ((options->parts ? mkdir(name, 0777) : !mkdtemp(name)) ||
	    !realpath(name, dir) || setenv("ZCOLL_TRACE_DIR", dir, 1)) {
		print_error("cannot make the folder %s: %s", name,
			    strerror(errno));
		return false;
	}
	snprintf(kib, sizeof(kib), "%" PRIu64, options->max_bytes / 1024);
	return !options->max_bytes || !setenv("ZCOLL_TRACE_MAX_KIB", kib, 1);
}

static int record(const struct trace_options *options, char **argv)
{
	struct parts parts = { 0 };
	char dir[PATH_MAX];
	int status;

	if (!can_write(options->output)) {
		print_error("cannot write %s: %s", options->output,
			    strerror(errno));
		return EXIT_LAUNCHER;
	}
	if (!make_folder(options, dir))
		return EXIT_LAUNCHER;
	status = run_one_command(argv);
	/* Do not overwrite an earlier trace if the command never ran. */
	if ((status == EXIT_NOT_FOUND || status == EXIT_CANNOT_RUN) &&
	    !rmdir(dir))
		return status;

	prepare_to_merge();
	if (!parts_add(&parts, dir) || !save(&parts, options->output)) {
		print_error("the parts are kept: try 'zcoll trace --merge %s'",
			    dir);
		status = status ?: EXIT_LAUNCHER;
	} else if (!options->parts) {
		for (size_t i = 0; i < parts.nr; i++)
			unlink(parts.part[i].path);
	}
	/* Close the parts first: NFS keeps an unlinked file while it is open. */
	parts_free(&parts);
	if (!options->parts)
		rmdir(dir);
	return status;
}

int cmd_trace(int argc, char **argv)
{
	struct trace_options options = { .output = "zcoll-trace.json" };
	const struct cli_option known[] = {
		{ "output", 'o', .text = &options.output },
		{ "max-size", .bytes = &options.max_bytes, .min = KIB,
		  MIB * MIB,
		  "--max-size takes a size from 1K to 1T, not '%s'" },
		{ "parts", .text = &options.parts },
		{ "merge", .flag = &options.merge },
		{ 0 },
	};
	int status = parse_options(argc, argv, help, known, COMMAND_OPERANDS);

	if (status >= 0)
		return status;
	if (optind == argc)
		return usage_error(options.merge ? "give the parts to merge" :
						   "give a command to run");
	if (options.merge && (options.parts || options.max_bytes))
		return usage_error("--merge takes no option but -o");
	return options.merge ? merge(options.output, argv + optind) :
			       record(&options, argv + optind);
}
