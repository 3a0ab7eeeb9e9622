/* SPDX-License-Identifier: MIT */
/* Whether two results of a reduction differ by more than its order can explain. */
#ifndef ZCOLL_MPI_REPORT_COMPARE_H
#define ZCOLL_MPI_REPORT_COMPARE_H

#include "mpi/calls/operation.h"

/* Whether the comparison needs the sums of the inputs' magnitudes. */
bool compare_needs_magnitudes(const struct reducer *reducer);

/* Clears the signs of @count elements. */
void to_magnitudes(const struct reducer *reducer, char *data, size_t count);

/* Whether two packed elements of @size bytes, which are not identical, are both right. */
bool elements_agree(const struct operation *op, const char *ours,
		    const char *theirs, const char *magnitude, size_t size);

#endif /* ZCOLL_MPI_REPORT_COMPARE_H */
