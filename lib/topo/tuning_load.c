// SPDX-License-Identifier: MIT
/* Finding the tuning file, and checking it against this machine. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <zcoll/zcoll.h>

#include "base/error.h"
#include "base/parse.h"
#include "topo/hardware.h"
#include "topo/tuning_load.h"

/* A setuid program must not read, and quote, a file of its caller's choice. */
static const char *trusted(const char *name)
{
	const char *value = secure_getenv(name);

	return zcoll_is_blank(value) ? NULL : value;
}

static void add_field(struct zcoll_machine *machine, const char *cpuinfo,
		      const char *name)
{
	const char *line = strstr(cpuinfo, name);
	const char *colon = line ? strchr(line, ':') : NULL;

	if (colon)
		zcoll_append(machine->cpu, sizeof(machine->cpu), "%.*s",
			     (int)strcspn(colon + 1, "\n"), colon + 1);
}

/* Uses CPU 0, so that the result does not depend on the caller's affinity. */
void zcoll_machine_describe(struct zcoll_machine *machine)
{
	const struct zcoll_caches caches = zcoll_hardware()->first_caches;
	char cpuinfo[1024] = "";

	*machine = (struct zcoll_machine){
		.caches = { caches.level1, caches.level2, caches.last },
	};
	zcoll_read_file("/proc/cpuinfo", cpuinfo, sizeof(cpuinfo));
	add_field(machine, cpuinfo, "\nmodel name");
	if (!*machine->cpu) {
		add_field(machine, cpuinfo, "\nCPU implementer");
		add_field(machine, cpuinfo, "\nCPU part");
	}
	zcoll_tuning_tidy(machine->cpu);
	if (!*machine->cpu)
		snprintf(machine->cpu, sizeof(machine->cpu), "unknown");
}

static int check_machine(const char *path, const struct zcoll_tuning_file *file)
{
	struct zcoll_machine here;

	if (!file->cpu_line && !file->caches_line)
		return 0;
	zcoll_machine_describe(&here);
	if (file->cpu_line && strcmp(file->machine.cpu, here.cpu) != 0)
		return zcoll_error(
			-ENODEV,
			"%.300s:%d: measured on another kind of machine: the cpu here is %s",
			path, file->cpu_line, here.cpu);
	if (file->caches_line && zcoll_hardware()->known &&
	    memcmp(file->machine.caches, here.caches, sizeof(here.caches)) != 0)
		return zcoll_error(
			-ENODEV,
			"%.300s:%d: measured on another kind of machine: the caches here are %s %s %s",
			path, file->caches_line,
			zcoll_size_text(here.caches[0]).text,
			zcoll_size_text(here.caches[1]).text,
			zcoll_size_text(here.caches[2]).text);
	return 0;
}

bool zcoll_tuning_user_path(char path[PATH_MAX])
{
	const char *base = trusted("XDG_CONFIG_HOME"), *below = "";

	if (!base || *base != '/') {
		base = trusted("HOME");
		below = "/.config";
	}
	return base && *base == '/' &&
	       snprintf(path, PATH_MAX, "%s%s/zcoll/tuning", base, below) <
		       PATH_MAX;
}

static void choose_path(struct zcoll_tuning_source *source)
{
	const char *name = trusted("ZCOLL_TUNING");
	struct stat status;

	source->named = name;
	if (!name && zcoll_tuning_user_path(source->path) &&
	    !lstat(source->path, &status))
		return;
	if (!name)
		name = lstat(ZCOLL_SYSTEM_TUNING, &status) ?
			       "" :
			       ZCOLL_SYSTEM_TUNING;
	if (zcoll_is_word(name, "none") || zcoll_is_word(name, "off"))
		name = "";
	zcoll_parse_text(name, source->path, sizeof(source->path));
}

static int read_source(struct zcoll_tuning_source *source)
{
	int err;

	*source = (struct zcoll_tuning_source){ 0 };
	choose_path(source);
	if (!*source->path)
		return 0;
	err = zcoll_tuning_read(source->path, &source->file);
	source->fatal = err && source->named;
	return err;
}

int zcoll_tuning_find(struct zcoll_tuning_source *source)
{
	int err = read_source(source) ?:
			  check_machine(source->path, &source->file);

	if (err)
		source->file = (struct zcoll_tuning_file){ 0 };
	return err;
}

int zcoll_tuning_load(int rank, struct zcoll_tuning *tuning, uint32_t *fixed)
{
	struct zcoll_tuning_source source;
	int err;

	if (rank && !trusted("ZCOLL_TUNING"))
		return 0;
	err = rank ? read_source(&source) : zcoll_tuning_find(&source);
	if (source.fatal)
		return zcoll_error(err, "ZCOLL_TUNING: %s", zcoll_last_error());
	if (err && !rank)
		zcoll_notice("%s; using the default thresholds",
			     zcoll_last_error());
	*fixed = zcoll_tuning_apply(&source.file, tuning);
	return 0;
}
