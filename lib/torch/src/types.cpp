// SPDX-License-Identifier: MIT
/*
 * Mapping torch's dtypes and reductions to the library's, and errors to
 * exceptions.
 */
#include <cerrno>
#include <cmath>

#include "types.hpp"

namespace zcoll
{

static std::optional<zcoll_type> native_type(at::ScalarType dtype)
{
	static constexpr std::pair<at::ScalarType, zcoll_type> types[] = {
		{ at::kFloat, ZCOLL_F32 },
		{ at::kBFloat16, ZCOLL_BF16 },
		{ at::kHalf, ZCOLL_F16 },
		{ at::kDouble, ZCOLL_F64 },
		{ at::kLong, ZCOLL_I64 },
		{ at::kInt, ZCOLL_I32 },
		{ at::kShort, ZCOLL_I16 },
		{ at::kChar, ZCOLL_I8 },
		{ at::kByte, ZCOLL_U8 },
		{ at::kBool, ZCOLL_U8 },
		{ at::kUInt16, ZCOLL_U16 },
		{ at::kUInt32, ZCOLL_U32 },
		{ at::kUInt64, ZCOLL_U64 },
		{ at::kFloat8_e4m3fn, ZCOLL_F8_E4M3 },
		{ at::kFloat8_e5m2, ZCOLL_F8_E5M2 },
	};

	for (auto [theirs, ours] : types)
		if (theirs == c10::toRealValueType(dtype))
			return ours;
	return std::nullopt;
}

Format format_of(at::ScalarType dtype, bool reduced)
{
	if (!reduced)
		return { dtype, ZCOLL_U8, c10::elementSize(dtype) };
	if (auto type = native_type(dtype))
		return { dtype, *type, c10::isComplexType(dtype) ? 2u : 1u };
	TORCH_CHECK_VALUE(c10::isFloat8Type(dtype),
			  "zcoll: cannot reduce tensors of type ", dtype);
	return { at::kFloat, ZCOLL_F32, 1 };
}

static zcoll_reduction native_reduction(const c10d::ReduceOp &op)
{
	static constexpr std::pair<c10d::ReduceOp::RedOpType, zcoll_reduction>
		reductions[] = {
			{ c10d::ReduceOp::SUM, ZCOLL_SUM },
			{ c10d::ReduceOp::AVG, ZCOLL_AVG },
			{ c10d::ReduceOp::PRODUCT, ZCOLL_PROD },
			{ c10d::ReduceOp::MIN, ZCOLL_MIN },
			{ c10d::ReduceOp::MAX, ZCOLL_MAX },
			{ c10d::ReduceOp::BAND, ZCOLL_AND },
			{ c10d::ReduceOp::BOR, ZCOLL_OR },
			{ c10d::ReduceOp::BXOR, ZCOLL_XOR },
			{ c10d::ReduceOp::PREMUL_SUM, ZCOLL_PREMUL_SUM },
		};

	for (auto [theirs, ours] : reductions)
		if (theirs == op.op_)
			return ours;
	raise(-EINVAL, c10::str("unknown ReduceOp ", int(op.op_)));
}

static bool is_defined(zcoll_reduction code, at::ScalarType dtype)
{
	switch (code) {
	case ZCOLL_SUM:
		return true;
	case ZCOLL_AVG:
	case ZCOLL_PREMUL_SUM:
		return dtype != at::kBool;
	case ZCOLL_AND:
	case ZCOLL_OR:
	case ZCOLL_XOR:
		return c10::isIntegralType(dtype, true);
	default:
		return !c10::isComplexType(dtype);
	}
}

static double factor_of(const c10d::ReduceOp &op)
{
	auto *given = static_cast<const c10d::PreMulSumSupplement *>(
		op.supplement_.get());

	TORCH_CHECK_VALUE(given, "zcoll: PREMUL_SUM needs a factor");
	return given->tensor_factor.defined() ?
		       given->tensor_factor.item().toDouble() :
		       given->double_factor;
}

Reduction::Reduction(const c10d::ReduceOp &op, at::ScalarType dtype)
    : code(native_reduction(op))
{
	zcoll_type type = format_of(dtype, true).type;

	TORCH_CHECK_VALUE(is_defined(code, dtype), "zcoll: reduction ",
			  zcoll_reduction_name(code),
			  " is not defined for tensors of type ", dtype);
	if (dtype == at::kBool && code == ZCOLL_SUM)
		code = ZCOLL_MAX;
	if (code != ZCOLL_PREMUL_SUM)
		return;
	double factor = factor_of(op);

	if (c10::isIntegralType(dtype, false)) {
		TORCH_CHECK_VALUE(
			factor == std::trunc(factor) &&
				std::abs(factor) < 0x1p63,
			"zcoll: PREMUL_SUM of integers needs a whole factor, not ",
			factor);
		scale.integer = int64_t(factor);
	} else if (type == ZCOLL_F64) {
		scale.f64 = factor;
	} else {
		scale.f32 = float(factor);
	}
}

void raise(int err, const std::string &message)
{
	if (err == -EINVAL)
		C10_THROW_ERROR(ValueError, "zcoll: " + message);
	C10_THROW_ERROR(DistBackendError, "zcoll: " + message);
}

/* PyTorch's own tests look for the word "timeout". */
std::string last_error(int err)
{
	std::string message = zcoll_last_error();

	if (err == -ETIMEDOUT)
		message +=
			"; init_process_group and new_group take a timeout argument";
	return message;
}

int check(int result)
{
	if (result < 0)
		raise(result, last_error(result));
	return result;
}

} // namespace zcoll
