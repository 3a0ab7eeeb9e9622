/* SPDX-License-Identifier: MIT */
/* What has been chosen for a kind of call, in words; see Documentation/user/tuning.md. */
#ifndef ZCOLL_TOPO_CHOICE_TEXT_H
#define ZCOLL_TOPO_CHOICE_TEXT_H

#include "base/recorder_layout.h"

#define ZCOLL_CHOICE_TEXT 320

/* An option is a @value of a @set, such as "staged" of "input". */
struct zcoll_option_name {
	const char *set;
	const char *value;
};

extern const struct zcoll_option_name zcoll_option_names[ZCOLL_NR_OPTIONS];

/* Describes @record, which is of @operation, on one line. */
const char *zcoll_format_choice(const struct zcoll_choice_record *record,
				const char *operation,
				char text[ZCOLL_CHOICE_TEXT]);

extern const char *const zcoll_way_names[ZCOLL_NR_WAYS];

/* The same for the record of long messages at these indices of &zcoll_comm_record.ways. */
const char *zcoll_format_way(const struct zcoll_way_record *record, int class,
			     bool in_library, char text[ZCOLL_CHOICE_TEXT]);

#endif /* ZCOLL_TOPO_CHOICE_TEXT_H */
