/* SPDX-License-Identifier: MIT */
/*
 * The constants that we rely on in the three families of MPI ABI: Open MPI's, MPICH's,
 * and the standard one of MPI 5. ABI_X stands for MPI_X. A selftest checks them against
 * each family's mpi.h.
 */
#ifndef ZCOLL_MPI_ABI_H
#define ZCOLL_MPI_ABI_H

#include <stdint.h>

#if defined(FAMILY_MPICH)
#define PICK(openmpi, mpich, standard) mpich
#elif defined(FAMILY_STANDARD)
#define PICK(openmpi, mpich, standard) standard
#else
#define FAMILY_OPENMPI
#define PICK(openmpi, mpich, standard) openmpi
#endif

#define IF_OPENMPI(then, otherwise) PICK(then, otherwise, otherwise)

/* A communicator, a datatype, an operation and so on. */
typedef PICK(uintptr_t, unsigned int, uintptr_t) handle;

#define ABI_FAMILY PICK("Open MPI", "MPICH", "the standard ABI")
/* A symbol that this family's libraries have. */
#define ABI_SYMBOL \
	PICK("ompi_mpi_comm_world", "MPIR_Dup_fn", "PMPI_Abi_get_version")

#define ABI_IN_PLACE ((void *)PICK(1, -1, 1))
#define ABI_STATUS_IGNORE ((void *)PICK(0, 1, 0))
#define ABI_STATUS_BYTES PICK(24, 20, 32)
#define ABI_STATUS_ERROR_OFFSET PICK(8, 16, 8)
#define ABI_UNDEFINED (-32766)
#define ABI_THREAD_MULTIPLE PICK(3, 3, 4096)
#define ABI_COMBINER_NAMED PICK(0, 1, 101)
#define ABI_COMBINER_DUP PICK(1, 2, 102)
#define ABI_COMBINER_CONTIGUOUS PICK(2, 3, 103)
/* Types from MPI_Type_create_f90_*, which must not be freed. */
#define ABI_COMBINER_F90_REAL PICK(14, 15, 113)
#define ABI_COMBINER_F90_INTEGER PICK(16, 17, 115)
#define ABI_ERR_REQUEST PICK(7, 19, 7)
#define ABI_ERR_TRUNCATE PICK(15, 14, 15)
#define ABI_ERR_OTHER PICK(16, 15, 16)
#define ABI_ERR_IN_STATUS PICK(18, 17, 19)
#define ABI_ERR_NO_MEM PICK(39, 34, 39)
#define ABI_ERR_NOT_SAME PICK(40, 35, 40)
/* MPIX_ERR_PROC_FAILED, which Open MPI has from version 5; else MPI_ERR_PROC_ABORTED. */
#define ABI_ERR_PROC_FAILED PICK(75, 101, 58)
/* The longest of the families' limits. */
#define ABI_MAX_OBJECT_NAME 128
/* The shortest of the families' limits. */
#define ABI_MAX_ERROR_STRING 256
/* The largest that every MPI allows. */
#define ABI_MAX_TAG 32767

/*
 * Predefined handles, as X(name, in Open MPI, in MPICH, in the standard, use). In Open
 * MPI a handle is the address of ompi_ and that word; in the others it is a constant.
 */
/* clang-format off */
#define ABI_OBJECTS(X) \
	X(COMM_NULL, mpi_comm_null, 0x04000000, 0x100, comm_null) \
	X(COMM_WORLD, mpi_comm_world, 0x44000000, 0x101, world) \
	X(COMM_SELF, mpi_comm_self, 0x44000001, 0x102, self) \
	X(DATATYPE_NULL, mpi_datatype_null, 0x0c000000, 0x200, type_null) \
	X(INFO_NULL, mpi_info_null, 0x1c000000, 0x130, info_null) \
	X(ERRORS_ARE_FATAL, mpi_errors_are_fatal, 0x54000000, 0x141, errors_are_fatal) \
	X(ERRORS_RETURN, mpi_errors_return, 0x54000001, 0x143, errors_return) \
	X(BYTE, mpi_byte, 0x4c00010d, 0x247, byte) \
	X(INTEGER, mpi_integer, 0x4c00041b, 0x219, integer) \
	X(UINT64_T, mpi_uint64_t, 0x4c00083e, 0x259, uint64) \
	X(SUM, mpi_op_sum, 0x58000003, 0x21, sum) \
	X(OP_NULL, mpi_op_null, 0x18000000, 0x20, op_null) \
	X(REQUEST_NULL, request_null, 0x2c000000, 0x180, request_null)

#define ABI_OPS(X) \
	X(MAX, mpi_op_max, 0x58000001, 0x23, ZCOLL_MAX) \
	X(MIN, mpi_op_min, 0x58000002, 0x22, ZCOLL_MIN) \
	X(SUM, mpi_op_sum, 0x58000003, 0x21, ZCOLL_SUM) \
	X(PROD, mpi_op_prod, 0x58000004, 0x24, ZCOLL_PROD) \
	X(LAND, mpi_op_land, 0x58000005, 0x30, ZCOLL_AND) \
	X(BAND, mpi_op_band, 0x58000006, 0x28, ZCOLL_AND) \
	X(LOR, mpi_op_lor, 0x58000007, 0x31, ZCOLL_OR) \
	X(BOR, mpi_op_bor, 0x58000008, 0x29, ZCOLL_OR) \
	X(LXOR, mpi_op_lxor, 0x58000009, 0x32, ZCOLL_XOR) \
	X(BXOR, mpi_op_bxor, 0x5800000a, 0x2a, ZCOLL_XOR) \
	X(MINLOC, mpi_op_minloc, 0x5800000b, 0x38, ZCOLL_USER) \
	X(MAXLOC, mpi_op_maxloc, 0x5800000c, 0x39, ZCOLL_USER) \
	X(REPLACE, mpi_op_replace, 0x5800000d, 0x3c, ZCOLL_USER) \
	X(NO_OP, mpi_op_no_op, 0x5800000e, 0x3d, ZCOLL_USER)

#define ABI_TYPES(X) \
	X(DOUBLE, mpi_double, 0x4c00080b, 0x214, KIND_REAL) \
	X(FLOAT, mpi_float, 0x4c00040a, 0x210, KIND_REAL) \
	X(INT, mpi_int, 0x4c000405, 0x209, KIND_SIGNED) \
	X(LONG, mpi_long, 0x4c000807, 0x20a, KIND_SIGNED) \
	X(BYTE, mpi_byte, 0x4c00010d, 0x247, KIND_BYTE) \
	X(CHAR, mpi_char, 0x4c000101, 0x243, KIND_OPAQUE) \
	X(PACKED, mpi_packed, 0x4c00010f, 0x207, KIND_OPAQUE) \
	X(CHARACTER, mpi_character, 0x4c00011a, 0x21e, KIND_OPAQUE) \
	X(SIGNED_CHAR, mpi_signed_char, 0x4c000118, 0x244, KIND_SIGNED) \
	X(SHORT, mpi_short, 0x4c000203, 0x208, KIND_SIGNED) \
	X(LONG_LONG_INT, mpi_long_long_int, 0x4c000809, 0x20b, KIND_SIGNED) \
	X(INT8_T, mpi_int8_t, 0x4c000137, 0x240, KIND_SIGNED) \
	X(INT16_T, mpi_int16_t, 0x4c000238, 0x248, KIND_SIGNED) \
	X(INT32_T, mpi_int32_t, 0x4c000439, 0x250, KIND_SIGNED) \
	X(INT64_T, mpi_int64_t, 0x4c00083a, 0x258, KIND_SIGNED) \
	X(UNSIGNED_CHAR, mpi_unsigned_char, 0x4c000102, 0x245, KIND_UNSIGNED) \
	X(UNSIGNED_SHORT, mpi_unsigned_short, 0x4c000204, 0x20c, KIND_UNSIGNED) \
	X(UNSIGNED, mpi_unsigned, 0x4c000406, 0x20d, KIND_UNSIGNED) \
	X(UNSIGNED_LONG, mpi_unsigned_long, 0x4c000808, 0x20e, KIND_UNSIGNED) \
	X(UNSIGNED_LONG_LONG, mpi_unsigned_long_long, 0x4c000819, 0x20f, KIND_UNSIGNED) \
	X(UINT8_T, mpi_uint8_t, 0x4c00013b, 0x241, KIND_UNSIGNED) \
	X(UINT16_T, mpi_uint16_t, 0x4c00023c, 0x249, KIND_UNSIGNED) \
	X(UINT32_T, mpi_uint32_t, 0x4c00043d, 0x251, KIND_UNSIGNED) \
	X(UINT64_T, mpi_uint64_t, 0x4c00083e, 0x259, KIND_UNSIGNED) \
	X(AINT, mpi_aint, 0x4c000843, 0x201, KIND_INTEGER) \
	X(OFFSET, mpi_offset, 0x4c000844, 0x203, KIND_INTEGER) \
	X(COUNT, mpi_count, 0x4c000845, 0x202, KIND_INTEGER) \
	X(INTEGER, mpi_integer, 0x4c00041b, 0x219, KIND_INTEGER) \
	X(INTEGER1, mpi_integer1, 0x4c00012d, 0x2c1, KIND_INTEGER) \
	X(INTEGER2, mpi_integer2, 0x4c00022f, 0x2c9, KIND_INTEGER) \
	X(INTEGER4, mpi_integer4, 0x4c000430, 0x2d1, KIND_INTEGER) \
	X(INTEGER8, mpi_integer8, 0x4c000831, 0x2d9, KIND_INTEGER) \
	X(REAL, mpi_real, 0x4c00041c, 0x21a, KIND_REAL) \
	X(REAL4, mpi_real4, 0x4c000427, 0x2d2, KIND_REAL) \
	X(REAL8, mpi_real8, 0x4c000829, 0x2da, KIND_REAL) \
	X(DOUBLE_PRECISION, mpi_dblprec, 0x4c00081f, 0x21c, KIND_REAL) \
	X(C_BOOL, mpi_c_bool, 0x4c00013f, 0x238, KIND_BOOLEAN) \
	X(CXX_BOOL, mpi_cxx_bool, 0x4c000133, 0x239, KIND_BOOLEAN) \
	X(LOGICAL, mpi_logical, 0x4c00041d, 0x218, KIND_BOOLEAN) \
	X(C_FLOAT_COMPLEX, mpi_c_float_complex, 0x4c000840, 0x212, KIND_COMPLEX) \
	X(C_DOUBLE_COMPLEX, mpi_c_double_complex, 0x4c001041, 0x216, KIND_COMPLEX) \
	X(CXX_FLOAT_COMPLEX, mpi_cxx_cplex, 0x4c000834, 0x213, KIND_COMPLEX) \
	X(CXX_DOUBLE_COMPLEX, mpi_cxx_dblcplex, 0x4c001035, 0x217, KIND_COMPLEX) \
	X(COMPLEX, mpi_cplex, 0x4c00081e, 0x21b, KIND_COMPLEX) \
	X(DOUBLE_COMPLEX, mpi_dblcplex, 0x4c001022, 0x21d, KIND_COMPLEX) \
	X(COMPLEX8, mpi_complex8, 0x4c000828, 0x2db, KIND_COMPLEX) \
	X(COMPLEX16, mpi_complex16, 0x4c00102a, 0x2e3, KIND_COMPLEX) \
	X(LONG_DOUBLE, mpi_long_double, 0x4c00100c, 0x220, KIND_LONG_DOUBLE) \
	X(C_LONG_DOUBLE_COMPLEX, mpi_c_long_double_complex, 0x4c002042, 0x224, KIND_LONG_COMPLEX) \
	X(CXX_LONG_DOUBLE_COMPLEX, mpi_cxx_ldblcplex, 0x4c002036, 0x225, KIND_LONG_COMPLEX) \
	X(FLOAT_INT, mpi_float_int, 0x8c000000, 0x228, KIND_PAIR) \
	X(DOUBLE_INT, mpi_double_int, 0x8c000001, 0x229, KIND_PAIR) \
	X(LONG_INT, mpi_long_int, 0x8c000002, 0x22a, KIND_PAIR) \
	X(SHORT_INT, mpi_short_int, 0x8c000003, 0x22c, KIND_PAIR) \
	X(LONG_DOUBLE_INT, mpi_longdbl_int, 0x8c000004, 0x22d, KIND_LONG_PAIR) \
	X(2INT, mpi_2int, 0x4c000816, 0x22b, KIND_PAIR) \
	X(2INTEGER, mpi_2integer, 0x4c000820, 0x232, KIND_PAIR) \
	X(2REAL, mpi_2real, 0x4c000821, 0x230, KIND_PAIR) \
	X(2DOUBLE_PRECISION, mpi_2dblprec, 0x4c001023, 0x231, KIND_PAIR)

/* 16-bit floats, which a host may lack. Intel MPI's bfloat16 is MPICH 5's MPI_LOGICAL1. */
#define ABI_HALF_TYPES(X) \
	X(REAL2, mpi_real2, 0x4c000226, 0x2ca, KIND_HALF) \
	X(C_FLOAT16, mpi_short_float, 0x4c000246, 0, KIND_HALF) \
	X(C_BF16, mpi_bfloat16, 0x4c000247, 0, KIND_BFLOAT) \
	X(BFLOAT16, mpi_bfloat16, 0x4c00024c, 0, KIND_BFLOAT)
/* clang-format on */

#endif /* ZCOLL_MPI_ABI_H */
