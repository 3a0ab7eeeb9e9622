// SPDX-License-Identifier: MIT
/* Each vector instruction set against the scalar reference, bit for bit. */
#include <inttypes.h>
#include <sys/mman.h>

#include <kselftest_harness.h>

#include "common.h"
#include "reduce/fpmode.h"

/* A whole number of pages of any size, and room for every 16-bit value. */
#define AREA_BYTES ((size_t)128 << 10)
#define GUARD_BYTES ((size_t)64 << 10)
/* Most tests draw their inputs from this much at each end of the area. */
#define POOL_BYTES ((size_t)8 << 10)
#define MARGIN 128
#define CANARY 0xa5
/* Past every threshold below which a set takes a short cut. */
#define LONG_BYTES 2048

enum flavour {
	ANY_BITS,
	NEAR_ONE,
	TINY,
	SPECIAL,
	NR_FLAVOURS
};

FIXTURE(isa)
{
	const struct zcoll_kernels *kernels;
	char *inputs, *output; /* between guard pages */
	char *expected;
	const void *data[MAX_INPUTS];
	union zcoll_scale scales[MAX_INPUTS];
	unsigned long mode; /* for the kernel under test */
	size_t period; /* all inputs repeat after this many elements; 0: never */
};

FIXTURE_VARIANT(isa)
{
	const char *name;
};

#ifdef __x86_64__
FIXTURE_VARIANT_ADD(isa, avx2){ "avx2" };
FIXTURE_VARIANT_ADD(isa, avx512){ "avx512" };

/* FTZ, DAZ, three rounding modes, all traps, and everything at once. */
static const unsigned long odd_modes[] = { 0x9f80, 0x1fc0, 0x3f80, 0x5f80,
					   0x7f80, 0x0000, 0xe040 };
#else
FIXTURE_VARIANT_ADD(isa, neon){ "neon" };

/* FZ, three rounding modes, the other half format, and DN with FZ. */
static const unsigned long odd_modes[] = { 1 << 24, 1 << 22, 2 << 22,
					   3 << 22, 1 << 26, 3 << 24 };
#endif

static char *map_guarded(void)
{
	char *p = mmap(NULL, AREA_BYTES + 2 * GUARD_BYTES, PROT_NONE,
		       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (p == MAP_FAILED ||
	    mprotect(p + GUARD_BYTES, AREA_BYTES, PROT_READ | PROT_WRITE))
		return NULL;
	return p + GUARD_BYTES;
}

FIXTURE_SETUP(isa)
{
	self->kernels = zcoll_kernels_find(variant->name);
	if (!self->kernels)
		SKIP(return, "this CPU lacks %s", variant->name);
	self->mode = FP_MODE_DEFAULT;
	self->inputs = map_guarded();
	self->output = map_guarded();
	self->expected = map_guarded();
	ASSERT_TRUE(self->inputs && self->output && self->expected);
}

/* The areas go with the test's process. */
FIXTURE_TEARDOWN(isa)
{
}

static uint64_t random_element(enum zcoll_type type, enum flavour flavour)
{
	const struct layout *l = &layouts[type];
	uint64_t bits = random_bits(), pick = random_bits();
	uint64_t sign = pick & 1 ? sign_of(type) : 0;
	uint64_t unit = 1ULL << l->fraction_bits;
	const uint64_t special[] = { 0,
				     0,
				     1,
				     unit - 1,
				     unit,
				     l->one,
				     l->largest,
				     l->largest + 1,
				     l->largest + 2,
				     l->nan,
				     sign_of(type) - 1 };

	if (flavour == SPECIAL)
		return sign | special[bits % ARRAY_SIZE(special)];
	if (flavour == ANY_BITS)
		return bits;
	/* Odd integers, so that a long product is not zero. */
	if (type < ZCOLL_F64)
		return flavour == TINY ? bits % 7 - 3 : bits | 1;
	if (flavour == TINY)
		return sign | bits % (3 * unit);
	return sign | (l->one - unit + bits % (2 * unit));
}

static void fill_scales(FIXTURE_DATA(isa) * self, enum zcoll_type type,
			unsigned int nr)
{
	for (unsigned int i = 0; i < nr; i++) {
		enum zcoll_type as = type >= ZCOLL_F16 ? ZCOLL_F32 : type;
		bool wild = nr < 8 && random_bits() % 8 == 0;

		self->scales[i].bits = random_bits();
		set_element(as, &self->scales[i], 0,
			    random_element(as, wild ? SPECIAL : NEAR_ONE));
	}
}

static void fill_pools(FIXTURE_DATA(isa) * self, enum zcoll_type type,
		       enum flavour flavour)
{
	for (size_t i = 0; i < POOL_BYTES / size_of(type); i++)
		set_element(type, self->inputs, i,
			    self->period && i >= self->period ?
				    get_element(type, self->inputs,
						i - self->period) :
				    random_element(type, flavour));
	memcpy(self->inputs + AREA_BYTES - POOL_BYTES, self->inputs,
	       POOL_BYTES);
}

/* Against the guard in front, against the one behind, or anywhere in a pool. */
static size_t random_offset(size_t bytes, size_t size)
{
	switch (random_bits() % 4) {
	case 0:
		return 0;
	case 1:
		return AREA_BYTES - bytes;
	default:
		return random_bits() % ((POOL_BYTES - bytes) / size + 1) * size;
	}
}

static bool is_canary(const char *from, const char *to)
{
	while (from < to && (unsigned char)*from == CANARY)
		from++;
	return from == to;
}

static void expect(FIXTURE_DATA(isa) * self, enum zcoll_type type,
		   enum zcoll_reduction op, const struct zcoll_inputs *in,
		   size_t count)
{
	size_t n = self->period && self->period < count ? self->period : count;

	zcoll_kernels_find("scalar")->reduce[type][op](self->expected, in, n);
	for (size_t i = n * size_of(type); i < count * size_of(type); i++)
		self->expected[i] = self->expected[i - n * size_of(type)];
}

/* Reduces self->data both ways, now and then in place or streamed. */
static bool same(FIXTURE_DATA(isa) * self, enum zcoll_type type,
		 enum zcoll_reduction op, unsigned int nr, size_t count)
{
	size_t bytes = count * size_of(type), i = 0;
	size_t at = bytes > POOL_BYTES ? 0 :
					 random_offset(bytes, size_of(type));
	char *out = self->output + at;
	char *low = at < MARGIN ? self->output : out - MARGIN;
	char *high = out + bytes + (at + bytes < AREA_BYTES ? MARGIN : 0);
	struct zcoll_inputs in = {
		.data = self->data,
		.scales = op == ZCOLL_PREMUL_SUM ? self->scales : NULL,
		.nr = nr,
		.stream = random_bits() % 3 == 0,
		.cached = random_bits() % 3,
	};
	const void **alias = &self->data[random_bits() % nr], *saved = *alias;
	bool in_place = random_bits() % 3 == 0;
	unsigned long mode;

	fill_scales(self, type, nr);
	expect(self, type, op, &in, count);
	memset(low, CANARY, high - low);
	if (in_place)
		*alias = memcpy(out, saved, bytes);
	fp_mode_set(self->mode);
	self->kernels->reduce[type][op](out, &in, count);
	mode = fp_mode_get() & ~FP_MODE_STATUS;
	fp_mode_set(FP_MODE_DEFAULT);
	*alias = saved;

	if (!memcmp(out, self->expected, bytes) && mode == self->mode &&
	    is_canary(low, out) && is_canary(out + bytes, high))
		return true;

	printf("# %s: type %d, reduction %d, %u inputs, count %zu, offset %zu, stream %d, in place %d, mode %#lx, then %#lx\n",
	       self->kernels->name, type, op, nr, count, at, in.stream,
	       in_place, self->mode, mode);
	while (i < count && get_element(type, out, i) ==
				    get_element(type, self->expected, i))
		i++;
	if (i < count)
		printf("# element %zu is %#" PRIx64 ", not %#" PRIx64 "\n", i,
		       get_element(type, out, i),
		       get_element(type, self->expected, i));
	return false;
}

static bool same_from_pools(FIXTURE_DATA(isa) * self, enum zcoll_type type,
			    enum zcoll_reduction op, unsigned int nr,
			    size_t bytes)
{
	size_t size = size_of(type), count = bytes / size;

	for (unsigned int i = 0; i < nr; i++)
		self->data[i] =
			self->inputs + random_offset(count * size, size);
	return same(self, type, op, nr, count);
}

/* Every reduction of a type, on inputs that are already in the pools. */
static bool all_same(FIXTURE_DATA(isa) * self, enum zcoll_type type,
		     unsigned int nr, size_t bytes)
{
	for_each_reduction(op, type)
		if (!same_from_pools(self, type, op, nr, bytes))
			return false;
	return true;
}

TEST_F(isa, short_arrays)
{
	for_each_type(type) {
		for (int flavour = 0; flavour < NR_FLAVOURS; flavour++) {
			fill_pools(self, type, flavour);
			for (size_t n = 0; n < 300;
			     n += n < 66 ? size_of(type) : 47) {
				ASSERT_TRUE(all_same(self, type, 2, n));
				ASSERT_TRUE(all_same(
					self, type, 1 + random_bits() % 10, n));
			}
		}
	}
}

TEST_F(isa, one_vector_of_each_group_size)
{
	for_each_type(type) {
		fill_pools(self, type, NEAR_ONE);
		for (unsigned int nr = 1; nr <= 9; nr++) {
			for (size_t n = 8; n <= 32; n += 8)
				ASSERT_TRUE(all_same(self, type, nr, n));
		}
	}
}

/* A period that is prime keeps the reference cheap, and lanes distinct. */
TEST_F(isa, long_arrays)
{
	self->period = 131;
	for_each_type(type) {
		for (unsigned int nr = 1; nr <= 10; nr++) {
			fill_pools(self, type, (nr + type) % NR_FLAVOURS);
			ASSERT_TRUE(
				all_same(self, type, nr,
					 LONG_BYTES + random_bits() % 3000));
		}
	}
}

TEST_F(isa, every_tail)
{
	self->period = 131;
	fill_pools(self, ZCOLL_U8, ANY_BITS);
	for (size_t n = LONG_BYTES - 64; n < 2 * LONG_BYTES + 128; n++)
		ASSERT_TRUE(same_from_pools(self, ZCOLL_U8, ZCOLL_SUM,
					    2 + n / 64 % 3 * 4, n));
}

TEST_F(isa, many_inputs)
{
	static const unsigned int many[] = { 255, 257, 1000, 1023, MAX_INPUTS };

	self->period = 61;
	for_each_type(type) {
		fill_pools(self, type, NEAR_ONE);
		ASSERT_TRUE(all_same(self, type, 17 + random_bits() % 16,
				     LONG_BYTES + 99));
		ASSERT_TRUE(all_same(self, type, MAX_INPUTS - type, 24));
		ASSERT_TRUE(same_from_pools(self, type, ZCOLL_AVG,
					    many[type % ARRAY_SIZE(many)],
					    LONG_BYTES + 777));
	}
	fill_pools(self, ZCOLL_F32, NEAR_ONE);
	for (unsigned int nr = 1; nr <= MAX_INPUTS; nr++)
		ASSERT_TRUE(same_from_pools(self, ZCOLL_F32, ZCOLL_PREMUL_SUM,
					    nr,
					    nr <= 72 ? POOL_BYTES - 100 : 20));
}

TEST_F(isa, all_8_bit_pairs)
{
	self->data[0] = self->inputs;
	self->data[1] = self->inputs + 65536;
	for (size_t i = 0; i < 65536; i++) {
		set_element(ZCOLL_U8, self->inputs, i, i);
		set_element(ZCOLL_U8, self->inputs, 65536 + i, i >> 8);
	}
	for_each_type(type) {
		if (size_of(type) != 1)
			continue;
		for_each_reduction(op, type)
			ASSERT_TRUE(same(self, type, op, 2, 65536));
	}
}

/* Alone, and with two others, so that rounding and division have work to do. */
TEST_F(isa, all_16_bit_values)
{
	for (size_t i = 0; i < 65536; i++)
		set_element(ZCOLL_U16, self->inputs, i, i);
	self->data[0] = self->data[1] = self->data[2] = self->inputs;
	for_each_type(type) {
		if (size_of(type) != 2)
			continue;
		for_each_reduction(op, type) {
			ASSERT_TRUE(same(self, type, op, 1, 65536));
			ASSERT_TRUE(same(self, type, op, 3, 65536));
		}
	}
}

/* The reference runs in the default mode, and then takes the test too. */
TEST_F(isa, odd_floating_point_modes)
{
	const struct zcoll_kernels *vector = self->kernels;

	self->period = 61;
	for_each_type(type) {
		for (int flavour = NEAR_ONE; flavour < NR_FLAVOURS; flavour++) {
			fill_pools(self, type, flavour);
			for (size_t m = 0; m < ARRAY_SIZE(odd_modes); m++) {
				self->mode = odd_modes[m];
				self->kernels = zcoll_kernels_find("scalar");
				ASSERT_TRUE(all_same(self, type, 3, 64));
				self->kernels = vector;
				ASSERT_TRUE(all_same(self, type, 2, 72));
				ASSERT_TRUE(all_same(self, type, 3, 72));
			}
			self->mode = odd_modes[ARRAY_SIZE(odd_modes) - flavour];
			ASSERT_TRUE(all_same(self, type, 3, LONG_BYTES));
		}
	}
}

TEST_F(isa, copies)
{
	fill_pools(self, ZCOLL_U8, ANY_BITS);
	for (size_t i = 0; i < 4000; i++) {
		size_t bytes = i % 10 ? i / 10 : i;
		const char *in = self->inputs + random_offset(bytes, 1);
		char *out = self->output + random_offset(bytes, 1);
		char *low = out - MARGIN, *high = out + bytes + MARGIN;
		const struct zcoll_kernels *kernels =
			i % 7 ? self->kernels : zcoll_kernels_find("scalar");

		if (low < self->output)
			low = self->output;
		if (high > self->output + AREA_BYTES)
			high = self->output + AREA_BYTES;
		memset(low, CANARY, high - low);
		(i % 3 ? kernels->stream : kernels->fetch)(out, in, bytes);
		ASSERT_EQ(0, memcmp(out, in, bytes));
		ASSERT_TRUE(is_canary(low, out) &&
			    is_canary(out + bytes, high));
	}
}

TEST_HARNESS_MAIN
