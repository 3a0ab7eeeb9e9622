// SPDX-License-Identifier: MIT
/* zcoll tune: writes a tuning file. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "topo/hardware.h"
#include "tune.h"

struct zcoll_tuning default_tuning(int ranks)
{
	return zcoll_caches_tuning(&zcoll_hardware()->our_caches, ranks);
}

bool print_thresholds(int fd, const struct zcoll_tuning *tuning)
{
	struct zcoll_tuning values = *tuning;

	for_each_threshold(which)
		if (dprintf(fd, "%s = %s\n", which->name,
			    zcoll_size_text(*zcoll_threshold_in(&values, which))
				    .text) < 0)
			return false;
	return true;
}

/* A default is left as a comment, so that it still follows a job's size. */
static bool print_file(int fd, const struct tuner *tuner)
{
	struct zcoll_tuning defaults = default_tuning(tuner->ranks);
	struct zcoll_tuning found = tuner->tuning;
	struct zcoll_machine machine;

	zcoll_machine_describe(&machine);
	if (dprintf(fd,
		    "%s %d\n# Measured by zcoll tune %s. Where a line is commented out, the default stands.\n"
		    "cpu = %s\ncaches = %s %s %s\nranks = %d\n",
		    ZCOLL_TUNING_FORMAT, ZCOLL_TUNING_VERSION, zcoll_version(),
		    machine.cpu, zcoll_size_text(machine.caches[0]).text,
		    zcoll_size_text(machine.caches[1]).text,
		    zcoll_size_text(machine.caches[2]).text, tuner->ranks) < 0)
		return false;
	for_each_threshold(which) {
		size_t value = *zcoll_threshold_in(&found, which);
		bool usual = value == *zcoll_threshold_in(&defaults, which);

		if (dprintf(fd, "%s%s = %s\n", usual ? "# " : "", which->name,
			    zcoll_size_text(value).text) < 0)
			return false;
	}
	return true;
}

static void make_parents(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0777);
		*slash = '/';
	}
}

bool check_destination(const char *path, bool make_folders)
{
	char copy[PATH_MAX];
	struct stat status;

	if (!strcmp(path, "-"))
		return true;
	if (!*path || strlen(path) + sizeof(".XXXXXX") > sizeof(copy)) {
		print_error("the output's name is %s",
			    *path ? "too long" : "empty");
		return false;
	}
	if (!lstat(path, &status) && !S_ISREG(status.st_mode)) {
		print_error(
			"%s is not a regular file; give -o - for standard output",
			path);
		return false;
	}
	snprintf(copy, sizeof(copy), "%s", path);
	if (make_folders)
		make_parents(copy);
	if (!access(dirname(copy), W_OK | X_OK))
		return true;
	print_error("cannot write %s: %s", path, strerror(errno));
	return false;
}

/* A job that starts meanwhile reads the old file or the new, never a part. */
static bool replace(const char *path, const struct tuner *tuner)
{
	char fresh[PATH_MAX], old[PATH_MAX];
	mode_t mask = umask(0);
	bool done;
	int fd, cause;

	umask(mask);
	snprintf(fresh, sizeof(fresh), "%s.XXXXXX", path);
	snprintf(old, sizeof(old), "%s.old", path);
	fd = mkstemp(fresh);
	if (fd < 0)
		return false;
	done = !fchmod(fd, 0666 & ~mask) && print_file(fd, tuner) && !fsync(fd);
	if (done && !access(path, F_OK)) {
		unlink(old);
		done = !link(path, old) || !rename(path, old);
		if (done)
			fprintf(stderr, "The earlier file is now %s.\n", old);
	}
	done = done && !rename(fresh, path);
	cause = errno;
	close(fd);
	if (!done)
		unlink(fresh);
	errno = cause;
	return done;
}

bool save_tuning(const char *path, const struct tuner *tuner)
{
	bool to_file = strcmp(path, "-") != 0;

	if (to_file ? !replace(path, tuner) :
		      !print_file(STDOUT_FILENO, tuner)) {
		print_error("cannot write %s: %s",
			    to_file ? path : "to standard output",
			    strerror(errno));
		return false;
	}
	if (to_file)
		fprintf(stderr, "Wrote %s.\n", path);
	return true;
}
