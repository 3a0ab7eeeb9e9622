/* SPDX-License-Identifier: MIT */
/*
 * The arithmetic rules, one element at a time and sharing no code with the
 * library. An element is the low bits of a uint64_t.
 */
#ifndef SELFTESTS_HARNESS_COLL_REFERENCE_H
#define SELFTESTS_HARNESS_COLL_REFERENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <zcoll/zcoll.h>

#define NR_TYPES (ZCOLL_F8_E5M2 + 1)
#define NR_REDUCTIONS (ZCOLL_XOR + 1)

size_t ref_size(enum zcoll_type type);
bool ref_is_float(enum zcoll_type type);
bool ref_suits(enum zcoll_type type, enum zcoll_reduction reduction);

/* The type of ZCOLL_PREMUL_SUM's factor. */
enum zcoll_type ref_scale_type(enum zcoll_type type);

uint64_t ref_load(enum zcoll_type type, const void *data, size_t index);
void ref_store(enum zcoll_type type, void *data, size_t index, uint64_t bits);

/* Rounds to a floating type, to nearest even. */
uint64_t ref_encode(enum zcoll_type type, double value);

/*
 * An element made from @random. For a floating type @flavour chooses: mostly
 * numbers near 1, whose sum depends on the order; else edge cases or any bits.
 */
uint64_t ref_random(enum zcoll_type type, unsigned int flavour,
		    uint64_t random);
#define FLAVOUR_TAME 2

/* From now on rank r is on node @nodes[r], and the tree has two levels. */
void ref_set_nodes(const int *nodes);

/* The node of @rank; 0 without ref_set_nodes(). */
int ref_node(int rank);

/* Combines one element, and for ZCOLL_PREMUL_SUM one factor, of each rank. */
uint64_t ref_reduce(enum zcoll_type type, enum zcoll_reduction reduction,
		    const uint64_t *elements, const uint64_t *scales,
		    int ranks);

#endif /* SELFTESTS_HARNESS_COLL_REFERENCE_H */
