/* SPDX-License-Identifier: MIT */
/* Printing notices, and reading settings. */
#ifndef ZCOLL_MPI_REPORT_NOTICE_H
#define ZCOLL_MPI_REPORT_NOTICE_H

#include "base/util.h"

/* The most that a pipe writes atomically, so that ranks' lines do not mix. */
#define NOTICE_SIZE 4096

void notice(const char *fmt, ...) PRINTF(1, 2);

/* The value of an environment variable; "" if it has none. */
const char *setting(const char *name);

/* That as a number of 0 or more; else -1. */
int setting_number(const char *name);

/* That as a switch, which is off by default. A mistyped one gets a notice. */
bool setting_is_on(const char *name);

#endif /* ZCOLL_MPI_REPORT_NOTICE_H */
