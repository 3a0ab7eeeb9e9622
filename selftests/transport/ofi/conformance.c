// SPDX-License-Identifier: MIT
/* The conformance suite on path ofi, in two guests that have RDMA. */
#define OFI_IN_GUESTS
#include "../conformance.c" /* NOLINT(bugprone-suspicious-include) */
