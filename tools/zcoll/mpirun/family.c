// SPDX-License-Identifier: MIT
/* Finding out which family of MPI a launcher or a program belongs to. */
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/util.h"
#include "family.h"

const char *const family_names[NR_FAMILIES] = { "", "openmpi", "mpich",
						"mpi-abi" };

/* The first that is in a command's output decides. They end with a zeroed entry. */
struct clue {
	const char *text;
	enum family family;
};

static const struct clue in_versions[] = {
	{ "Open MPI", FAMILY_OPENMPI },
	{ "OpenRTE", FAMILY_OPENMPI },
	{ "HYDRA", FAMILY_MPICH },
	{ "Intel(R) MPI", FAMILY_MPICH },
	{ 0 },
};

static const struct clue in_libraries[] = {
	{ "\tlibmpi_abi.so", FAMILY_ABI },
	{ "\tlibopen-pal.so", FAMILY_OPENMPI },
	{ "\tlibmpi.so.40", FAMILY_OPENMPI },
	{ "\tlibmpi.so.12", FAMILY_MPICH },
	{ "\tlibmpich", FAMILY_MPICH },
	{ "\tlibmpi_cray", FAMILY_MPICH },
	{ "\tlibmpi_gnu", FAMILY_MPICH },
	{ 0 },
};

static enum family search_output(const char *command, const char *argument,
				 const struct clue *clues)
{
	char *const argv[] = { (char *)command, (char *)argument, NULL },
		    *text = NULL;
	posix_spawn_file_actions_t actions;
	size_t size = 0;
	int ends[2], err;
	FILE *output;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		return FAMILY_UNKNOWN;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
					 O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	err = posix_spawnp(&pid, command, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	output = or_exit(fdopen(ends[0], "r"));
	if (getdelim(&text, &size, '\0', output) < 0 && text)
		*text = '\0';
	fclose(output);
	if (!err)
		waitpid(pid, NULL, 0);
	while (clues->text && !(text && strstr(text, clues->text)))
		clues++;
	free(text);
	return clues->family;
}

enum family family_of_launcher(const char *launcher)
{
	return search_output(launcher, "--version", in_versions);
}

static bool is_program(const char *path)
{
	struct stat file;

	return !stat(path, &file) && S_ISREG(file.st_mode) &&
	       !access(path, X_OK);
}

/* Launchers look in the folders of PATH, and then in the current one. */
static bool find_program(const char *word, char path[PATH_MAX])
{
	const char *folders = strchr(word, '/') ? "" : getenv("PATH") ?: "";

	for (size_t len; *folders; folders += len + !!folders[len]) {
		len = strcspn(folders, ":");
		snprintf(path, PATH_MAX, "%.*s/%s", (int)len, folders, word);
		if (len && is_program(path))
			return true;
	}
	snprintf(path, PATH_MAX, "%s%s", *word == '/' ? "" : "./", word);
	return is_program(path);
}

enum family family_of_programs(char *const *words)
{
	enum family family = FAMILY_UNKNOWN;
	char path[PATH_MAX];

	for (; *words && !family; words++)
		if (**words != '-' && find_program(*words, path))
			family = search_output("ldd", path, in_libraries);
	return family;
}
