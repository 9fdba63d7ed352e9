/* Scalar multiplication and key masking in the manner of a Schnorr signer, on a toy curve:
 * y^2 = x^3 + 7 modulo 2^31 - 1. -DMUTATED=1 plants three leaks, and -DMUTATED=0 none.
 * With an argument it tests itself. */
#include <stdbool.h>
#include <stdint.h>

#include "vestigia.h"

/* Each mutant is a function with no loop, so any branch in its machine code is on the secret. */
#define MUTANT __attribute__((noinline))

#define PRIME UINT32_C(0x7fffffff)
#define KEY_BYTES 4

/* Projective, with each coordinate at most 2^31. */
typedef struct {
  uint32_t x, y, z;
} point;

static const point identity = {0, 1, 0}, generator = {1, 1 << 17, 1};

static uint32_t reduce(uint64_t n) {
  n = (n & PRIME) + (n >> 31);
  return (uint32_t)((n & PRIME) + (n >> 31));
}

static uint32_t times(uint32_t a, uint32_t b) { return reduce((uint64_t)a * b); }
static uint32_t plus(uint32_t a, uint32_t b) { return reduce((uint64_t)a + b); }
static uint32_t minus(uint32_t a, uint32_t b) { return reduce(2 * (uint64_t)PRIME + a - b); }

/* The curve has odd order, so this one formula also doubles, and adds the identity. */
static point add(point p, point q) {
  uint32_t xx = times(3, times(p.x, q.x)), yy = times(p.y, q.y), zz = times(21, times(p.z, q.z));
  uint32_t xy = plus(times(p.x, q.y), times(q.x, p.y)), yz = plus(times(p.y, q.z), times(q.y, p.z));
  uint32_t xz = times(21, plus(times(p.x, q.z), times(q.x, p.z)));
  return (point){minus(times(xy, minus(yy, zz)), times(yz, xz)),
                 plus(times(plus(yy, zz), minus(yy, zz)), times(xx, xz)),
                 plus(times(yz, plus(yy, zz)), times(xx, xy))};
}

MUTANT void s1_load(point *entry, const point *table, uint32_t index) {
  *entry = table[index]; // site: S1
}

MUTANT uint32_t s2_select(bool bit, uint32_t if_set, uint32_t if_clear) {
  return bit ? if_set : if_clear;
}

MUTANT uint8_t s3_xor(uint8_t key, uint8_t mask) {
  if (key == 0)
    return mask;
  return key ^ mask;
}

static uint32_t select_word(uint32_t bit, uint32_t if_set, uint32_t if_clear) {
  uint32_t mask = -bit;
  /* The compiler must not learn that the mask has only two values. */
  __asm__("" : "+r"(mask));
  return if_clear ^ (mask & (if_set ^ if_clear));
}

static point select_point(uint32_t bit, point p, point q) {
  if (MUTATED)
    return (point){s2_select(bit, p.x, q.x), s2_select(bit, p.y, q.y), s2_select(bit, p.z, q.z)};
  return (point){select_word(bit, p.x, q.x), select_word(bit, p.y, q.y), select_word(bit, p.z, q.z)};
}

static point look_up(const point table[16], uint32_t index) {
  point entry = identity;
  if (MUTATED) {
    s1_load(&entry, table, index);
    return entry;
  }
  for (uint32_t i = 0; i < 16; i++) {
    uint32_t difference = i ^ index;
    __asm__("" : "+r"(difference));
    entry = select_point((difference - 1) >> 31, table[i], entry);
  }
  return entry;
}

static point multiply_by_windows(const uint8_t key[KEY_BYTES]) {
  point table[16] = {identity}, sum = identity;
  for (int i = 1; i < 16; i++)
    table[i] = add(table[i - 1], generator);
  for (int i = 2 * KEY_BYTES - 1; i >= 0; i--) {
    for (int doubling = 0; doubling < 4; doubling++)
      sum = add(sum, sum);
    sum = add(sum, look_up(table, key[i >> 1] >> 4 * (i & 1) & 15));
  }
  return sum;
}

static point multiply_by_ladder(const uint8_t key[KEY_BYTES]) {
  point low = identity, high = generator;
  for (int i = 8 * KEY_BYTES - 1; i >= 0; i--) {
    uint32_t bit = key[i >> 3] >> (i & 7) & 1;
    point sum = add(low, high), chosen = select_point(bit, high, low), twice = add(chosen, chosen);
    low = select_point(bit, sum, twice);
    high = select_point(bit, twice, sum);
  }
  return low;
}

static bool same(uint32_t a, uint32_t b) { return a % PRIME == b % PRIME; }

/* Whether p and q are one finite point of the curve. */
static bool agree(point p, point q) {
  uint32_t cubes = plus(times(p.x, times(p.x, p.x)), times(7, times(p.z, times(p.z, p.z))));
  return !same(times(p.z, q.z), 0) && same(times(times(p.y, p.y), p.z), cubes) &&
         same(times(p.x, q.z), times(q.x, p.z)) && same(times(p.y, q.z), times(q.y, p.z));
}

int main(int argc, char **argv) {
  uint8_t key[KEY_BYTES], masked[KEY_BYTES];
  (void)argv;
  for (int i = 0; i < KEY_BYTES; i++)
    key[i] = 37 * i + 11;
  vestigia_secret(key, sizeof key);
  point products[2] = {multiply_by_windows(key), multiply_by_ladder(key)};
  for (int i = 0; i < KEY_BYTES; i++)
    masked[i] = MUTATED ? s3_xor(key[i], 3 * i + 1) : key[i] ^ (3 * i + 1);
  vestigia_public(products, sizeof products);
  vestigia_public(masked, sizeof masked);
  return argc > 1 && !agree(products[0], products[1]);
}
