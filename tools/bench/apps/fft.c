// SPDX-License-Identifier: MIT
/*
 * A step of spectral advection on a periodic grid of 64 x 64 x 64 complex
 * doubles, cut into slabs: a 3D FFT, a change of phase, and the inverse FFT. Each
 * transform has one alltoall. A step moves the field by one cell along each axis,
 * which gives the answer to check. More than 64 ranks widen the grid.
 *
 * The forward transform leaves each axis in bit-reversed order, and the inverse
 * takes it so.
 */
#include <complex.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "app.h"

#define EDGE 64
#define NY ((size_t)EDGE)
/* Lines that are transformed together: their points stay in the first cache. */
#define LANES 16

/* Neighbouring points along the innermost axis, with real and imaginary parts apart. */
struct points {
	double re[LANES];
	double im[LANES];
};

struct axis {
	size_t n;
	double complex *twiddles;
	double complex *phases; /* of a shift by one, in bit-reversed order */
};

static struct axis wide, narrow; /* x and z; y */
static size_t slab, first, nr_ranks, steps; /* slab: planes on each rank */
static struct points *field; /* [our x][y][z] */
static struct points *plane; /* [z][y] */
static struct points *packed; /* [rank][our x][its z][y] */
static struct points *spectrum; /* [x][our z][y] */

static inline void butterfly(struct points *restrict a,
			     struct points *restrict b, double complex twiddle,
			     bool inverse)
{
	double c = creal(twiddle), s = cimag(twiddle);

	for (int i = 0; i < LANES; i++) {
		double re, im;

		if (inverse) {
			re = b->re[i] * c + b->im[i] * s;
			im = b->im[i] * c - b->re[i] * s;
			b->re[i] = a->re[i] - re;
			b->im[i] = a->im[i] - im;
			a->re[i] += re;
			a->im[i] += im;
		} else {
			re = a->re[i] - b->re[i];
			im = a->im[i] - b->im[i];
			a->re[i] += b->re[i];
			a->im[i] += b->im[i];
			b->re[i] = re * c - im * s;
			b->im[i] = re * s + im * c;
		}
	}
}

/* Transforms along the outer axis of data[axis->n][columns]. */
WIDE_VECTORS static void transform(struct points *data, const struct axis *axis,
				   size_t columns, bool inverse)
{
	size_t n = axis->n;
	struct points line[n];

	for (size_t column = 0; column < columns; column++) {
		for (size_t i = 0; i < n; i++)
			line[i] = data[i * columns + column];
		for (size_t pass = 1; pass < n; pass *= 2) {
			size_t half = inverse ? pass : n / 2 / pass;
			size_t step = inverse ? n / 2 / pass : pass;

			for (size_t at = 0; at < n; at += 2 * half)
				for (size_t k = 0; k < half; k++)
					butterfly(&line[at + k],
						  &line[at + k + half],
						  axis->twiddles[k * step],
						  inverse);
		}
		for (size_t i = 0; i < n; i++)
			data[i * columns + column] = line[i];
	}
}

WIDE_VECTORS static void transpose(struct points *restrict out,
				   const struct points *in, size_t rows,
				   size_t columns)
{
	for (size_t row = 0; row < rows / LANES; row++) {
		for (size_t column = 0; column < columns / LANES; column++) {
			const struct points *from = &in[row * columns + column];
			struct points *to = &out[column * rows + row];

			for (size_t i = 0; i < LANES; i++) {
				for (size_t j = 0; j < LANES; j++) {
					to[i * rows / LANES].re[j] =
						from[j * columns / LANES].re[i];
					to[i * rows / LANES].im[j] =
						from[j * columns / LANES].im[i];
				}
			}
		}
	}
}

WIDE_VECTORS static void shift_phases(void)
{
	double scale = 1.0 / (double)(wide.n * wide.n * NY);
	struct points *p = spectrum;

	for (size_t row = 0; row < wide.n * slab; row++) {
		double complex outer = scale * wide.phases[row / slab] *
				       wide.phases[first + row % slab];

		for (size_t y = 0; y < NY; y += LANES, p++) {
			for (size_t i = 0; i < LANES; i++) {
				double complex inner = narrow.phases[y + i];
				double c = creal(outer) * creal(inner) -
					   cimag(outer) * cimag(inner);
				double s = creal(outer) * cimag(inner) +
					   cimag(outer) * creal(inner);
				double re = p->re[i];

				p->re[i] = re * c - p->im[i] * s;
				p->im[i] = re * s + p->im[i] * c;
			}
		}
	}
}

static void step(void)
{
	size_t piece = slab * NY / LANES; /* of a plane, for one rank */
	int count = (int)(slab * piece * 2 * LANES);

	for (size_t x = 0; x < slab; x++) {
		struct points *ours = field + x * nr_ranks * piece;

		transform(ours, &narrow, wide.n / LANES, false);
		transpose(plane, ours, NY, wide.n);
		transform(plane, &wide, NY / LANES, false);
		for (size_t rank = 0; rank < nr_ranks; rank++)
			memcpy(packed + (rank * slab + x) * piece,
			       plane + rank * piece, piece * sizeof(*plane));
	}
	app_alltoall(packed, spectrum, count, MPI_DOUBLE);
	transform(spectrum, &wide, piece, false);
	shift_phases();
	transform(spectrum, &wide, piece, true);
	app_alltoall(spectrum, packed, count, MPI_DOUBLE);
	for (size_t x = 0; x < slab; x++) {
		struct points *ours = field + x * nr_ranks * piece;

		for (size_t rank = 0; rank < nr_ranks; rank++)
			memcpy(plane + rank * piece,
			       packed + (rank * slab + x) * piece,
			       piece * sizeof(*plane));
		transform(plane, &wide, NY / LANES, true);
		transpose(ours, plane, wide.n, NY);
		transform(ours, &narrow, wide.n / LANES, true);
	}
	steps++;
}

/* Point @i of our slab, after the steps so far. The sizes are powers of two. */
static double complex expected(size_t i)
{
	size_t n = wide.n, mask = n - 1;
	size_t x = (first + i / n / NY - steps) & mask;
	size_t key = (x * NY + (i / n - steps) % NY) * n + ((i - steps) & mask);

	return noise(2 * key) + noise(2 * key + 1) * I;
}

static bool is_right(void)
{
	for (size_t i = 0; i < slab * NY * wide.n; i++) {
		const struct points *p = &field[i / LANES];
		double complex want = expected(i);

		if (!(fabs(p->re[i % LANES] - creal(want)) +
			      fabs(p->im[i % LANES] - cimag(want)) <
		      1e-8))
			return false;
	}
	return true;
}

static struct axis make_axis(size_t n)
{
	struct axis axis = { n, heap_alloc(n * sizeof(double complex)),
			     heap_alloc(n * sizeof(double complex)) };

	for (size_t k = 0; k < n; k++) {
		size_t reversed = 0;

		for (size_t bit = 1; bit < n; bit *= 2)
			reversed = reversed * 2 + !!(k & bit);
		axis.twiddles[k] = cexp(-2 * M_PI * I * (double)k / (double)n);
		axis.phases[reversed] = axis.twiddles[k];
	}
	return axis;
}

static const char *set_up(int rank, int ranks)
{
	size_t plane_bytes;

	if (!powerof2(ranks))
		return "the number of ranks is not a power of two";
	nr_ranks = ranks;
	wide = make_axis(MAX(EDGE, ranks));
	narrow = make_axis(NY);
	slab = wide.n / nr_ranks;
	first = rank * slab;
	plane_bytes = wide.n * NY / LANES * sizeof(struct points);
	plane = heap_alloc(plane_bytes);
	field = heap_alloc(slab * plane_bytes);
	packed = heap_alloc(slab * plane_bytes);
	spectrum = heap_alloc(slab * plane_bytes);
	for (size_t i = 0; i < slab * NY * wide.n; i++) {
		field[i / LANES].re[i % LANES] = creal(expected(i));
		field[i / LANES].im[i % LANES] = cimag(expected(i));
	}
	return NULL;
}

const struct app fft_app = { "fft", set_up, step, is_right };
