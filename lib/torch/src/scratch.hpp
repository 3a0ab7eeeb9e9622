/* SPDX-License-Identifier: MIT */
/*
 * Library memory for buffers that only carry a call's data, such as DDP's buckets. A
 * fork copies none of it: the child finds zeros there. Freed blocks are used again,
 * since new shared pages cost a fault in every rank that reads them.
 */
#pragma once

#include <ATen/core/Tensor.h>

namespace zcoll::scratch
{

/* Falls back to ordinary memory, which is only slower. */
at::Tensor empty(int64_t count, at::ScalarType dtype);

/* Frees the blocks that no tensor has. */
void trim();

/* What Backend::allocateTensor() gives to this thread. */
enum class Policy {
	COPY_ON_FORK,
	SCRATCH,
	ORDINARY
};

inline thread_local Policy policy = Policy::COPY_ON_FORK;

} // namespace zcoll::scratch
