/* The start of AES, for the two examples that differ only in how they read the S-box. */
#include <stdint.h>
#include "vestigia.h"

static uint8_t sbox[256];

__attribute__((noinline)) static uint8_t substitute(uint8_t byte);

static uint8_t multiply(uint8_t a, uint8_t b) {
  uint8_t product = 0;
  for (; b; b >>= 1, a = (uint8_t)(a << 1 ^ (a & 0x80 ? 0x1b : 0)))
    product ^= b & 1 ? a : 0;
  return product;
}

/* FIPS 197: the inverse in GF(2^8), then an affine map. It runs before any secret is marked. */
static void build_sbox(void) {
  for (unsigned byte = 0; byte < 256; byte++) {
    uint8_t inverse = 1;
    for (int power = 0; power < 254; power++)
      inverse = multiply(inverse, (uint8_t)byte);
    unsigned spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
    sbox[byte] = (uint8_t)(spread ^ spread >> 8 ^ 0x63);
  }
}

/* AddRoundKey, then SubBytes. */
__attribute__((noinline)) static void begin_round(uint8_t state[16], const uint8_t key[16]) {
  for (int i = 0; i < 16; i++)
    state[i] = substitute(state[i] ^ key[i]);
}

int main(void) {
  uint8_t key[16] = {0}, state[16] = "attack at dawn!";
  build_sbox();
  vestigia_secret(key, sizeof key);
  begin_round(state, key);
  /* The example stops here, and takes the state as its output. */
  vestigia_public(state, sizeof state);
  return 0;
}
