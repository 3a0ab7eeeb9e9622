/* SPDX-License-Identifier: MIT */
/*
 * The constants that we rely on in the two MPI ABI families, Open MPI and
 * MPICH. A selftest checks them against each one's mpi.h.
 */
/* ABI_X stands for MPI_X. */
#ifndef ZCOLL_MPI_ABI_H
#define ZCOLL_MPI_ABI_H

#include <stdint.h>

#ifdef FAMILY_MPICH
#define PICK(openmpi, mpich) mpich
#else
#define PICK(openmpi, mpich) openmpi
#endif

/* A communicator, a datatype, an operation and so on. */
typedef PICK(uintptr_t, unsigned int) handle;

#define ABI_FAMILY PICK("Open MPI", "MPICH")
/* A symbol that only this family's library has. */
#define ABI_SYMBOL PICK("ompi_mpi_comm_world", "MPIR_Dup_fn")

#define ABI_IN_PLACE ((void *)PICK(1, -1))
#define ABI_STATUS_IGNORE ((void *)PICK(0, 1))
#define ABI_UNDEFINED (-32766)
#define ABI_COMBINER_NAMED PICK(0, 1)
#define ABI_COMBINER_DUP PICK(1, 2)
#define ABI_COMBINER_CONTIGUOUS PICK(2, 3)
/* Types from MPI_Type_create_f90_*, which must not be freed. */
#define ABI_COMBINER_F90_REAL PICK(14, 15)
#define ABI_COMBINER_F90_INTEGER PICK(16, 17)
#define ABI_ERR_TRUNCATE PICK(15, 14)
#define ABI_ERR_OTHER PICK(16, 15)
#define ABI_ERR_NO_MEM PICK(39, 34)
#define ABI_ERR_NOT_SAME PICK(40, 35)
/* MPIX_ERR_PROC_FAILED, which Open MPI has from version 5. */
#define ABI_ERR_PROC_FAILED PICK(75, 101)
/* The longer of the two families' limits. */
#define ABI_MAX_OBJECT_NAME 128
/* The shorter of the two families' limits. */
#define ABI_MAX_ERROR_STRING 256

/*
 * Predefined handles, as X(name, in Open MPI, in MPICH, use). In Open MPI a
 * handle is the address of ompi_mpi_ and that word; in MPICH it is a constant.
 */
/* clang-format off */
#define ABI_OBJECTS(X) \
	X(COMM_NULL, comm_null, 0x04000000, comm_null) \
	X(COMM_WORLD, comm_world, 0x44000000, world) \
	X(COMM_SELF, comm_self, 0x44000001, self) \
	X(DATATYPE_NULL, datatype_null, 0x0c000000, type_null) \
	X(INFO_NULL, info_null, 0x1c000000, info_null) \
	X(ERRORS_ARE_FATAL, errors_are_fatal, 0x54000000, errors_are_fatal) \
	X(ERRORS_RETURN, errors_return, 0x54000001, errors_return) \
	X(BYTE, byte, 0x4c00010d, byte) \
	X(INTEGER, integer, 0x4c00041b, integer)

#define ABI_OPS(X) \
	X(MAX, op_max, 0x58000001, ZCOLL_MAX) \
	X(MIN, op_min, 0x58000002, ZCOLL_MIN) \
	X(SUM, op_sum, 0x58000003, ZCOLL_SUM) \
	X(PROD, op_prod, 0x58000004, ZCOLL_PROD) \
	X(LAND, op_land, 0x58000005, ZCOLL_AND) \
	X(BAND, op_band, 0x58000006, ZCOLL_AND) \
	X(LOR, op_lor, 0x58000007, ZCOLL_OR) \
	X(BOR, op_bor, 0x58000008, ZCOLL_OR) \
	X(LXOR, op_lxor, 0x58000009, ZCOLL_XOR) \
	X(BXOR, op_bxor, 0x5800000a, ZCOLL_XOR)

#define ABI_TYPES(X) \
	X(DOUBLE, double, 0x4c00080b, KIND_REAL) \
	X(FLOAT, float, 0x4c00040a, KIND_REAL) \
	X(INT, int, 0x4c000405, KIND_SIGNED) \
	X(LONG, long, 0x4c000807, KIND_SIGNED) \
	X(BYTE, byte, 0x4c00010d, KIND_BYTE) \
	X(CHAR, char, 0x4c000101, KIND_OPAQUE) \
	X(PACKED, packed, 0x4c00010f, KIND_OPAQUE) \
	X(CHARACTER, character, 0x4c00011a, KIND_OPAQUE) \
	X(SIGNED_CHAR, signed_char, 0x4c000118, KIND_SIGNED) \
	X(SHORT, short, 0x4c000203, KIND_SIGNED) \
	X(LONG_LONG_INT, long_long_int, 0x4c000809, KIND_SIGNED) \
	X(INT8_T, int8_t, 0x4c000137, KIND_SIGNED) \
	X(INT16_T, int16_t, 0x4c000238, KIND_SIGNED) \
	X(INT32_T, int32_t, 0x4c000439, KIND_SIGNED) \
	X(INT64_T, int64_t, 0x4c00083a, KIND_SIGNED) \
	X(UNSIGNED_CHAR, unsigned_char, 0x4c000102, KIND_UNSIGNED) \
	X(UNSIGNED_SHORT, unsigned_short, 0x4c000204, KIND_UNSIGNED) \
	X(UNSIGNED, unsigned, 0x4c000406, KIND_UNSIGNED) \
	X(UNSIGNED_LONG, unsigned_long, 0x4c000808, KIND_UNSIGNED) \
	X(UNSIGNED_LONG_LONG, unsigned_long_long, 0x4c000819, KIND_UNSIGNED) \
	X(UINT8_T, uint8_t, 0x4c00013b, KIND_UNSIGNED) \
	X(UINT16_T, uint16_t, 0x4c00023c, KIND_UNSIGNED) \
	X(UINT32_T, uint32_t, 0x4c00043d, KIND_UNSIGNED) \
	X(UINT64_T, uint64_t, 0x4c00083e, KIND_UNSIGNED) \
	X(AINT, aint, 0x4c000843, KIND_INTEGER) \
	X(OFFSET, offset, 0x4c000844, KIND_INTEGER) \
	X(COUNT, count, 0x4c000845, KIND_INTEGER) \
	X(INTEGER, integer, 0x4c00041b, KIND_INTEGER) \
	X(INTEGER1, integer1, 0x4c00012d, KIND_INTEGER) \
	X(INTEGER2, integer2, 0x4c00022f, KIND_INTEGER) \
	X(INTEGER4, integer4, 0x4c000430, KIND_INTEGER) \
	X(INTEGER8, integer8, 0x4c000831, KIND_INTEGER) \
	X(REAL, real, 0x4c00041c, KIND_REAL) \
	X(REAL4, real4, 0x4c000427, KIND_REAL) \
	X(REAL8, real8, 0x4c000829, KIND_REAL) \
	X(DOUBLE_PRECISION, dblprec, 0x4c00081f, KIND_REAL) \
	X(C_BOOL, c_bool, 0x4c00013f, KIND_BOOLEAN) \
	X(CXX_BOOL, cxx_bool, 0x4c000133, KIND_BOOLEAN) \
	X(LOGICAL, logical, 0x4c00041d, KIND_BOOLEAN) \
	X(C_FLOAT_COMPLEX, c_float_complex, 0x4c000840, KIND_COMPLEX) \
	X(C_DOUBLE_COMPLEX, c_double_complex, 0x4c001041, KIND_COMPLEX) \
	X(CXX_FLOAT_COMPLEX, cxx_cplex, 0x4c000834, KIND_COMPLEX) \
	X(CXX_DOUBLE_COMPLEX, cxx_dblcplex, 0x4c001035, KIND_COMPLEX) \
	X(COMPLEX, cplex, 0x4c00081e, KIND_COMPLEX) \
	X(DOUBLE_COMPLEX, dblcplex, 0x4c001022, KIND_COMPLEX) \
	X(COMPLEX8, complex8, 0x4c000828, KIND_COMPLEX) \
	X(COMPLEX16, complex16, 0x4c00102a, KIND_COMPLEX)
/* clang-format on */

#endif /* ZCOLL_MPI_ABI_H */
