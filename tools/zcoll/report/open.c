// SPDX-License-Identifier: MIT
/* zcoll report: opens a trace. zlib is loaded at run time, for gzipped ones only. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio_ext.h>
#include <string.h>
#include <unistd.h>

#include "report.h"

/* No JSON text starts with any of these. */
#define GZIP_FIRST_BYTE 0x1f
#define ZSTD_FIRST_BYTE 0x28
#define XZ_FIRST_BYTE 0xfd
#define UTF16_LE_FIRST_BYTE 0xff
#define UTF16_BE_FIRST_BYTE 0xfe

static struct {
	void *(*gzdopen)(int fd, const char *mode);
	int (*gzread)(void *file, void *buf, unsigned int len);
	int (*gzclose)(void *file);
} zlib;

#define FIND(library, name) (zlib.name = dlsym(library, #name))

static bool load_zlib(void)
{
	void *library = dlopen("libz.so.1", RTLD_NOW | RTLD_LOCAL);

	return library && FIND(library, gzdopen) && FIND(library, gzread) &&
	       FIND(library, gzclose);
}

/* A truncated file gives end of file, not an error. */
static ssize_t read_unpacked(void *packed, char *buf, size_t size)
{
	int len;

	errno = 0;
	len = zlib.gzread(packed, buf, size < INT_MAX ? size : INT_MAX);
	if (len < 0 && !errno)
		errno = EBADMSG;
	return len;
}

static FILE *unpack(FILE *file, const char **why)
{
	cookie_io_functions_t functions = { .read = read_unpacked };
	FILE *unpacked = NULL;
	void *packed = NULL;
	int fd;

	if (lseek(fileno(file), 0, SEEK_SET)) {
		*why = "it is gzipped, and in a pipe: put zcat before it";
		return NULL;
	}
	if (!load_zlib()) {
		*why = "it is gzipped, and libz.so.1 cannot be loaded: pipe it through zcat";
		return NULL;
	}
	functions.close = zlib.gzclose;
	fd = dup(fileno(file));
	if (fd >= 0)
		packed = zlib.gzdopen(fd, "rb");
	if (packed)
		unpacked = fopencookie(packed, "r", functions);
	if (unpacked)
		return unpacked;
	*why = strerror(errno);
	if (packed)
		zlib.gzclose(packed);
	else if (fd >= 0)
		close(fd);
	return NULL;
}

FILE *open_trace(const char *path, const char **why)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	FILE *unpacked = NULL;

	if (!file) {
		*why = strerror(errno);
		return NULL;
	}
	switch (ungetc(getc(file), file)) {
	case GZIP_FIRST_BYTE:
		unpacked = unpack(file, why);
		break;
	case ZSTD_FIRST_BYTE:
	case XZ_FIRST_BYTE:
		*why = "it seems to be packed by zstd or xz: pipe it through zstdcat or xzcat";
		break;
	case UTF16_LE_FIRST_BYTE:
	case UTF16_BE_FIRST_BYTE:
		*why = "it seems to be in UTF-16: pipe it through iconv -f UTF-16 -t UTF-8";
		break;
	default:
		return file;
	}
	/* A buffered stream would move the shared offset as it closes. */
	__fpurge(file);
	fclose(file);
	return unpacked;
}
