/* SPDX-License-Identifier: MIT */
/* Tensors on zcoll_alloc() memory, which peers read in place. */
#pragma once

#include <ATen/core/Tensor.h>

namespace zcoll
{

/* What a forked child gets of a tensor. */
enum class OnFork {
	SHARE,
	COPY
};

/* It stays in that memory if it is resized. */
at::Tensor empty(at::IntArrayRef shape, at::ScalarType dtype, OnFork on_fork);

} // namespace zcoll
