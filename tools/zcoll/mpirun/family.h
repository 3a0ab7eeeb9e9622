/* SPDX-License-Identifier: MIT */
/* Finding out which family of MPI a launcher or a program belongs to. */
#ifndef ZCOLL_TOOL_MPIRUN_FAMILY_H
#define ZCOLL_TOOL_MPIRUN_FAMILY_H

enum family {
	FAMILY_UNKNOWN,
	FAMILY_OPENMPI,
	FAMILY_MPICH,
	FAMILY_ABI,
	NR_FAMILIES
};

/* As in the names of the adapters. */
extern const char *const family_names[NR_FAMILIES];

/* By what it says of its version. */
enum family family_of_launcher(const char *launcher);

/* By the libraries of the first of @words, which end with NULL, that is an MPI program. */
enum family family_of_programs(char *const *words);

#endif /* ZCOLL_TOOL_MPIRUN_FAMILY_H */
