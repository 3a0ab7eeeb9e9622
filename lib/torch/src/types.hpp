/* SPDX-License-Identifier: MIT */
/* Translating dtypes, reductions and errors between torch and the library. */
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include <zcoll/zcoll.h>

namespace zcoll
{

/* A tensor travels as @dtype, each element of which is @lanes of @type. */
struct Format {
	at::ScalarType dtype;
	zcoll_type type;
	size_t lanes;
};

/*
 * What is only copied travels as bytes, so that ranks may differ in its dtype.
 * A type that the library lacks is reduced as float32.
 */
Format format_of(at::ScalarType dtype, bool reduced);

struct Reduction {
	/* Throws if @op makes no sense for @dtype. */
	Reduction(const c10d::ReduceOp &op, at::ScalarType dtype);

	const zcoll_opts *scaled(zcoll_opts *opts) const
	{
		if (code == ZCOLL_PREMUL_SUM)
			opts->scale = &scale;
		return opts;
	}

	zcoll_reduction code;
	/* Little-endian, so @integer serves every width. */
	union {
		float f32;
		double f64;
		int64_t integer;
	} scale = {};
};

/*
 * Throws ValueError if the call had no effect, and DistBackendError otherwise.
 */
[[noreturn]] void raise(int err, const std::string &message);

/* Passes a result on, or throws the thread's last error. */
int check(int result);

/* The library's message for @err, which this thread has just got from it. */
std::string last_error(int err);

} // namespace zcoll
