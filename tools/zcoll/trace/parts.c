// SPDX-License-Identifier: MIT
/* zcoll trace: reads parts, which may be cut short, damaged or still growing. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "trace.h"

#define MAX_RECORD 65536
/* 73 years: sums of a few times cannot overflow. */
#define MAX_NS (UINT64_C(1) << 61)

void part_rewind(struct part *part)
{
	part->position = 0;
	fseeko(part->file, part->header.size, SEEK_SET);
}

static bool damaged(struct part *part)
{
	part->damaged = true;
	return false;
}

/* Reads a record of any type into the buffer, and its size and type. */
static bool read_record(struct part *part)
{
	struct zcoll_part_record *record = &part->record;
	const size_t head = offsetof(struct zcoll_part_record, begin_ns);

	if (!fread(record, head, 1, part->file) || !record->size)
		return ferror(part->file) ? damaged(part) : false;
	if (record->size < head || record->size > MAX_RECORD)
		return damaged(part);
	if (record->size > part->buffer_size) {
		part->buffer = resize(part->buffer, record->size, 1);
		part->buffer_size = record->size;
	}
	memcpy(part->buffer, record, head);
	if (fread(part->buffer + head, 1, record->size - head, part->file) !=
	    record->size - head)
		return damaged(part);
	return true;
}

static bool read_operation(struct part *part)
{
	struct zcoll_part_record *record = &part->record;
	size_t at;

	do {
		if (!read_record(part))
			return false;
	} while (record->type != ZCOLL_PART_OPERATION);

	at = record->texts;
	if (at < sizeof(*record) || at > record->size)
		return damaged(part);
	memcpy(record, part->buffer, sizeof(*record));
	for (int i = 0; i < ZCOLL_PART_NR_TEXTS; i++) {
		part->texts[i] = part->buffer + at;
		at += strnlen(part->texts[i], record->size - at) + 1;
		if (at > record->size)
			return damaged(part);
	}
	if (record->begin_ns > MAX_NS || record->outcome.end_ns > MAX_NS ||
	    (record->outcome.end_ns &&
	     record->outcome.end_ns < record->begin_ns))
		return damaged(part);
	return true;
}

bool part_next(struct part *part)
{
	return part->position++ < part->nr_records && read_operation(part);
}

static void scan_part(struct part *part)
{
	part->first_ns = part->last_ns = part->header.start_ns;
	for (part_rewind(part); read_operation(part); part->nr_records++) {
		int64_t begin = part->record.begin_ns;
		int64_t end = part->record.outcome.end_ns ?: (uint64_t)begin;
		unsigned int bit = comm_bit(part->record.comm);

		part->comms[bit / 64] |= UINT64_C(1) << bit % 64;
		if (begin < part->first_ns)
			part->first_ns = begin;
		if (end > part->last_ns)
			part->last_ns = end;
	}
}

static bool is_part(FILE *file, struct zcoll_part_header *header)
{
	return fread(header, sizeof(*header), 1, file) &&
	       !memcmp(header->magic, ZCOLL_PART_MAGIC, sizeof(header->magic));
}

static bool add_file(struct parts *parts, const char *path)
{
	struct part part = { .file = fopen(path, "re") };
	struct zcoll_part_header *header = &part.header;
	bool known;

	if (!part.file) {
		print_error("cannot read %s: %s", path, strerror(errno));
		return false;
	}
	known = is_part(part.file, header);
	if (known && header->major > ZCOLL_PART_MAJOR) {
		print_error(
			"%s is a part of version %u: it needs a newer zcoll",
			path, header->major);
		fclose(part.file);
		return false;
	}
	if (!known || header->size < sizeof(*header) ||
	    header->start_ns > MAX_NS || header->wall_ns > 2 * MAX_NS) {
		print_error("skipping %s: it is empty, or no part of a trace",
			    path);
		parts->nr_unreadable++;
		fclose(part.file);
		return true;
	}
	header->host[sizeof(header->host) - 1] = '\0';
	part.path = or_exit(strdup(path));
	scan_part(&part);
	if (part.damaged)
		print_error("%s is damaged or cut short; taking its start",
			    path);
	parts->part = resize(parts->part, parts->nr + 1, sizeof(part));
	parts->part[parts->nr++] = part;
	return true;
}

bool parts_add(struct parts *parts, const char *path)
{
	DIR *dir = opendir(path);
	struct dirent *entry;
	bool ok = true;

	if (!dir)
		return add_file(parts, path);
	while (ok && (entry = readdir(dir))) {
		const char *suffix = strrchr(entry->d_name, '.');
		char *name;

		if (!suffix || strcmp(suffix, ZCOLL_PART_SUFFIX) != 0)
			continue;
		name = zeroed(strlen(path) + strlen(entry->d_name) + 2, 1);
		sprintf(name, "%s/%s", path, entry->d_name);
		ok = add_file(parts, name);
		free(name);
	}
	closedir(dir);
	return ok;
}

static int compare_parts(const void *left, const void *right)
{
	const struct zcoll_part_header *a = &((struct part *)left)->header;
	const struct zcoll_part_header *b = &((struct part *)right)->header;

	return COMPARE(a->place.rank, b->place.rank) ?:
		       COMPARE(a->wall_ns, b->wall_ns);
}

void parts_sort(struct parts *parts)
{
	if (parts->nr)
		qsort(parts->part, parts->nr, sizeof(*parts->part),
		      compare_parts);
}

void parts_free(struct parts *parts)
{
	for (size_t i = 0; i < parts->nr; i++) {
		fclose(parts->part[i].file);
		free(parts->part[i].path);
		free(parts->part[i].buffer);
		free(parts->part[i].tracks);
		if (parts->clocks)
			free(parts->clocks[i].samples);
	}
	free(parts->part);
	free(parts->clocks);
}
