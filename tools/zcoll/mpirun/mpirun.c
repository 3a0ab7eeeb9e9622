// SPDX-License-Identifier: MIT
/* zcoll mpirun: runs an MPI's launcher, with the right adapter preloaded in the ranks. */
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "../common/util.h"
#include "base/parse.h"
#include "family.h"

#define PRELOAD "LD_PRELOAD"

static const char help[] =
	"Usage: zcoll mpirun [OPTION]... ARGUMENT...\n"
	"Run mpirun with those arguments, and with zcoll preloaded in every rank:\n"
	"  zcoll mpirun -n 4 ./program\n\n"
	"      --with LAUNCHER  run this instead of mpirun, such as mpiexec or srun\n"
	"      --family NAME    the program's MPI: openmpi, mpich or mpi-abi\n"
	"                       (default: that of its libraries, or else of the launcher)\n"
	"      --dry-run        print the command, a word to a line, instead of running it\n"
	"  -h, --help           show this help\n\n"
	"These options come first. All else goes to the launcher, whose exit status is\n"
	"the command's. Variables that start with ZCOLL_ reach all ranks.\n";

/* @words ends with NULL. */
struct command {
	const char *launcher;
	enum family launchers_family;
	enum family family;
	bool dry_run;
	char *adapter;
	char **words;
	size_t nr;
};

static PRINTF(1, 2) char *format(const char *fmt, ...)
{
	va_list args;
	char *text;

	va_start(args, fmt);
	if (vasprintf(&text, fmt, args) < 0)
		out_of_memory();
	va_end(args);
	return text;
}

/* Takes @word, which is from malloc(). */
static void add(struct command *command, char *word)
{
	command->words = resize(command->words, command->nr + 2, sizeof(word));
	command->words[command->nr++] = word;
	command->words[command->nr] = NULL;
}

/* Returns the value of option @name, if that is at *@argv, and moves past it. */
static const char *take_value(char ***argv, const char *name)
{
	const char *word = **argv;
	size_t len = strlen(name);

	if (strncmp(word, name, len) != 0 || (word[len] && word[len] != '='))
		return NULL;
	++*argv;
	if (word[len])
		return word + len + 1;
	return **argv ? *(*argv)++ : "";
}

/* getopt would take the launcher's options for mistakes. Returns as parse_options() does. */
static int take_options(struct command *command, char ***argv)
{
	const char *value;

	while (**argv) {
		if (!strcmp(**argv, "--help") || !strcmp(**argv, "-h"))
			return help_or_error('h', *argv, help);
		if (!strcmp(**argv, "--dry-run")) {
			command->dry_run = true;
			++*argv;
		} else if ((value = take_value(argv, "--with"))) {
			command->launcher = value;
			if (!*value)
				return usage_error("--with needs a value");
		} else if ((value = take_value(argv, "--family"))) {
			command->family = NR_FAMILIES - 1;
			while (command->family &&
			       !zcoll_is_word(value,
					      family_names[command->family]))
				command->family--;
			if (!command->family)
				return usage_error(
					"--family '%s' is not openmpi, mpich or mpi-abi",
					value);
		} else {
			return -1;
		}
	}
	return usage_error("no program to run");
}

/* Debian has each family's launcher under a name of its own too. */
static void choose(struct command *command, char **argv)
{
	static const char *const launchers[NR_FAMILIES] = {
		[FAMILY_OPENMPI] = "mpirun.openmpi",
		[FAMILY_MPICH] = "mpirun.mpich",
	};
	enum family family = command->family ?: family_of_programs(argv);
	bool given = command->launcher;

	command->launcher = command->launcher ?: "mpirun";
	command->launchers_family = family_of_launcher(command->launcher);
	if (!given && launchers[family] &&
	    command->launchers_family != family &&
	    family_of_launcher(launchers[family]) == family) {
		command->launcher = launchers[family];
		command->launchers_family = family;
	}
	command->family = family ?: command->launchers_family;
}

/* It lies beside the library. The loader would split its path at a space or a colon. */
static int find_adapter(struct command *command)
{
	Dl_info library = { .dli_fname = "" };
	char *path;

	dladdr(zcoll_version(), &library);
	path = realpath(library.dli_fname, NULL);
	command->adapter = format("%s/libzcoll-%s.so",
				  path ? dirname(path) : "",
				  family_names[command->family]);
	free(path);
	if (access(command->adapter, R_OK))
		print_error("cannot read %s: %s", command->adapter,
			    strerror(errno));
	else if (strpbrk(command->adapter, " :"))
		print_error("cannot preload '%s': " PRELOAD
			    " allows no space or colon",
			    command->adapter);
	else
		return 0;
	return EXIT_FAILURE;
}

static char *preload(const struct command *command, const char *prefix,
		     const char *others)
{
	return format("%s%s%s%s", prefix, command->adapter, *others ? ":" : "",
		      others);
}

/* Open MPI gives other nodes only the variables that it is told, for each program apart. */
static void add_variables(struct command *command)
{
	char *value = preload(command, PRELOAD "=", getenv(PRELOAD) ?: "");

	if (command->launchers_family == FAMILY_OPENMPI) {
		for (char **entry = environ; *entry; entry++) {
			if (strncmp(*entry, "ZCOLL_", strlen("ZCOLL_")) != 0)
				continue;
			add(command, format("-x"));
			add(command,
			    format("%.*s", (int)strcspn(*entry, "="), *entry));
		}
		add(command, format("-x"));
	} else if (command->launchers_family == FAMILY_MPICH) {
		add(command, format("-genv"));
		add(command, format(PRELOAD));
		memmove(value, value + sizeof(PRELOAD),
			strlen(value + sizeof(PRELOAD)) + 1);
	} else {
		add(command, value);
		value = format("%s", command->launcher);
	}
	add(command, value);
}

static bool sets_variable(const char *word)
{
	return !strcmp(word, "-x") || !strcmp(word, "-genv") ||
	       !strcmp(word, "-env") || !strcmp(word, "env");
}

/* A preload of the user's own would replace ours, so ours goes in front of it. */
static void add_arguments(struct command *command, char **argv)
{
	for (char **at = argv; *at; at++) {
		bool is_set = at > argv && sets_variable(at[-1]);

		if (is_set && !strncmp(*at, PRELOAD "=", sizeof(PRELOAD))) {
			add(command, preload(command, PRELOAD "=",
					     *at + sizeof(PRELOAD)));
		} else if (is_set && !strcmp(*at, PRELOAD) &&
			   !strcmp(at[-1], "-x")) {
			add(command, preload(command, PRELOAD "=",
					     getenv(PRELOAD) ?: ""));
		} else if (is_set && !strcmp(*at, PRELOAD) && at[1]) {
			add(command, format("%s", *at++));
			add(command, preload(command, "", *at));
		} else {
			add(command, format("%s", *at));
		}
		if (!strcmp(*at, ":") &&
		    command->launchers_family == FAMILY_OPENMPI)
			add_variables(command);
	}
}

static int run(struct command *command, char **argv)
{
	if (!command->family) {
		print_error(
			"cannot tell the family of MPI from the program or from '%s': is that on PATH? If so, give --family",
			command->launcher);
		return EXIT_FAILURE;
	}
	if (find_adapter(command))
		return EXIT_FAILURE;
	add(command,
	    format("%s",
		   command->launchers_family ? command->launcher : "env"));
	add_variables(command);
	add_arguments(command, argv);
	if (!command->dry_run) {
		execvp(command->words[0], command->words);
		print_error("cannot run '%s': %s", command->words[0],
			    strerror(errno));
		return EXIT_FAILURE;
	}
	for (size_t i = 0; i < command->nr; i++) {
		write_plain_text(stdout, command->words[i], 0);
		putchar('\n');
	}
	return EXIT_SUCCESS;
}

int cmd_mpirun(int argc, char **argv)
{
	struct command command = { 0 };
	int status;

	(void)argc;
	argv++;
	status = take_options(&command, &argv);
	if (status >= 0)
		return status;
	choose(&command, argv);
	status = run(&command, argv);
	while (command.nr)
		free(command.words[--command.nr]);
	free(command.words);
	free(command.adapter);
	return status;
}
