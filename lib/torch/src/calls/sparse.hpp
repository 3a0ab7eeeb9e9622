/* SPDX-License-Identifier: MIT */
/* The allreduce of sparse COO tensors. */
#pragma once

#include "../work.hpp"

namespace zcoll
{

/* Throws unless @tensors are alike, and can be reduced by @op. */
void check_sparse(const Tensors &tensors, const c10d::ReduceOp &op);

/* The body of a work that leaves the sum over all @ranks in each of @tensors. */
void sum_sparse(Work &work, const Tensors &tensors, int rank, int ranks);

} // namespace zcoll
