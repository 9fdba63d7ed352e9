/* -DVARIANT=NAME plants one leak. All variants compute the same function. */
#include "poly1305.h"

#include <string.h>

enum { Release, Reduction, Comparison, Clamping, Multiply };

/* Keeps the compiler from turning a planted branch into a conditional move. */
#define KEEP_BRANCH() __asm__ __volatile__("")

#define LIMBS 5
#define LIMB_BITS 26
#define LIMB_MASK ((UINT64_C(1) << LIMB_BITS) - 1)

/* Little-endian. Between operations, a limb may exceed its 26 bits by a little. */
typedef struct {
  uint64_t limb[LIMBS];
} number;

#define CLEAR4(n) n, n, n, n
#define CLEAR16(n) CLEAR4(n), CLEAR4(n + 4), CLEAR4(n + 8), CLEAR4(n + 12)
#define CLEAR64(n) CLEAR16(n), CLEAR16(n + 16), CLEAR16(n + 32), CLEAR16(n + 48)
static const uint8_t low_bits_cleared[256] = {CLEAR64(0), CLEAR64(64), CLEAR64(128), CLEAR64(192)};

static number from_bytes(const uint8_t bytes[17]) {
  number n;
  for (int i = 0; i < LIMBS; i++) {
    const uint8_t *at = bytes + i * LIMB_BITS / 8;
    uint64_t word = at[0] | at[1] << 8 | at[2] << 16 | (uint64_t)at[3] << 24;
    n.limb[i] = word >> (i * LIMB_BITS % 8) & LIMB_MASK;
  }
  return n;
}

/* Writes n modulo 2^128. Its limbs must be within their 26 bits. */
static void to_bytes(uint8_t bytes[16], const number *n) {
  for (int i = 0; i < 16; i++) {
    const uint64_t *at = n->limb + 8 * i / LIMB_BITS;
    uint64_t pair = at[0] | (at + 1 < n->limb + LIMBS ? at[1] << LIMB_BITS : 0);
    bytes[i] = (uint8_t)(pair >> (8 * i % LIMB_BITS));
  }
}

static number clamp(const uint8_t key[16]) {
  uint8_t bytes[17] = {0};
  memcpy(bytes, key, 16);
  for (int i = 3; i < 16; i += 4)
    bytes[i] &= 0x0f;
  for (int i = 4; i < 16; i += 4)
    bytes[i] = VARIANT == Clamping ? low_bits_cleared[bytes[i]] : bytes[i] & 0xfc; // site: Clamping
  return from_bytes(bytes);
}

static void add(number *sum, number term) {
  for (int i = 0; i < LIMBS; i++)
    sum->limb[i] += term.limb[i];
}

/* Brings each limb within its 26 bits, and returns the part above 2^130. */
static uint64_t carry(number *n) {
  uint64_t high = 0;
  for (int i = 0; i < LIMBS; i++) {
    uint64_t limb = n->limb[i] + high;
    n->limb[i] = limb & LIMB_MASK;
    high = limb >> LIMB_BITS;
  }
  return high;
}

/* 2^130 is 5 modulo the prime, so the high part comes back in at the bottom. */
static void fold(number *n) {
  uint64_t high = carry(n);
  if (VARIANT == Multiply) {
    if (high == 0) // site: Multiply
      return;
    KEEP_BRANCH();
  }
  n->limb[0] += 5 * high;
}

static void multiply(number *h, const number *r) {
  number product = {{0}};
  for (int i = 0; i < LIMBS; i++)
    for (int j = 0; j < LIMBS; j++)
      product.limb[(i + j) % LIMBS] += h->limb[i] * r->limb[j] * (i + j < LIMBS ? 1 : 5);
  fold(&product);
  product.limb[1] += product.limb[0] >> LIMB_BITS;
  product.limb[0] &= LIMB_MASK;
  *h = product;
}

/* h is below 2p, and is at least p just when h + 5 reaches 2^130. */
static void reduce(number *h) {
  number less_p = *h;
  less_p.limb[0] += 5;
  uint64_t reached = carry(&less_p);
  if (VARIANT == Reduction) {
    if (reached) { // site: Reduction
      KEEP_BRANCH();
      *h = less_p;
    }
    return;
  }
  for (int i = 0; i < LIMBS; i++)
    h->limb[i] ^= -reached & (h->limb[i] ^ less_p.limb[i]);
}

static void absorb(number *h, const uint8_t *block, size_t length) {
  uint8_t bytes[17] = {0}, any = length != 16;
  for (size_t i = 0; i < length; i++)
    any |= bytes[i] = block[i];
  /* A decoy: the message is public. */
  if (any == 0) { // site: ZeroBlock
    KEEP_BRANCH();
    h->limb[4] += 1 << 24;
    return;
  }
  bytes[length] = 1;
  add(h, from_bytes(bytes));
}

void poly1305(uint8_t tag[16], const uint8_t *message, size_t length, const uint8_t key[32]) {
  /* A decoy: so is its length. */
  if (length == 0) {
    memcpy(tag, key + 16, 16);
    return;
  }
  number h = {{0}}, r = clamp(key);
  for (size_t done = 0; done < length; done += 16) {
    absorb(&h, message + done, length - done < 16 ? length - done : 16);
    multiply(&h, &r);
  }
  reduce(&h);

  uint8_t pad[17] = {0};
  memcpy(pad, key + 16, 16);
  add(&h, from_bytes(pad));
  carry(&h);
  to_bytes(tag, &h);
}

int poly1305_equal(const uint8_t left[16], const uint8_t right[16]) {
  uint32_t difference = 0;
  for (int i = 0; i < 16; i++) {
    if (VARIANT == Comparison && left[i] != right[i]) // site: Comparison
      return 0;
    difference |= left[i] ^ right[i];
  }
  return (difference - 1) >> 31;
}
