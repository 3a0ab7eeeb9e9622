/* SPDX-License-Identifier: MIT */
/*
 * Tensors as the library's buffers. Elements travel in row-major order, since
 * ranks may differ in their strides. A tensor that is laid out otherwise is
 * staged through a copy.
 */
#pragma once

#include <functional>
#include <vector>

#include "types.hpp"

namespace zcoll
{

using Tensors = std::vector<at::Tensor>;

/**
 * struct Operands - the tensors of one call
 * @inputs: only read
 * @outputs: written
 * @updates: @outputs are read too, or may be left partly as they are
 * @reduces: the library does arithmetic on them
 * @own_block: input i may be this block of output i without being staged
 * @sparse: read and replaced by the call itself; they get no buffers
 */
struct Operands {
	at::TensorList inputs = {};
	at::TensorList outputs = {};
	bool updates = false;
	bool reduces = false;
	std::optional<int> own_block = {};
	at::TensorList sparse = {};
};

/* The addresses that a call touches. */
class Footprint
{
public:
	/* Throws if a tensor is of no use to the library. */
	explicit Footprint(const Operands &operands);

	/* Whether one writes where the other reads or writes. */
	bool conflicts(const Footprint &other) const;

	bool stages() const
	{
		return stages_;
	}

private:
	friend class Buffers;

	struct Extent {
		const char *begin, *end;
		bool staged;
	};
	using Extents = c10::SmallVector<Extent, 2>;

	static Extent measure(const at::Tensor &tensor, bool reduced);
	static bool overlap(const Extent &a, const Extent &b);
	static bool overlap(const Extents &some, const Extents &others);
	void stage_overlapping_outputs();

	Extents inputs_, outputs_;
	bool stages_ = false;
};

/* Keeps the memory of a call alive. */
class Buffers
{
public:
	Buffers() = default;
	Buffers(const Operands &operands, const Footprint &footprint);

	/* Runs @epilogue, then copies staged outputs to their tensors in order. */
	void deliver() const;

	c10::SmallVector<zcoll_span, 2> ins, outs;
	std::function<void()> epilogue;

private:
	zcoll_span hold(const at::Tensor &tensor, Format format);

	c10::SmallVector<c10::Storage, 2> held_;
	std::vector<std::pair<at::Tensor, at::Tensor>> deliveries_;
};

} // namespace zcoll
