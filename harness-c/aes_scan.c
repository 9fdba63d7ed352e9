/* The twin of aes_table.c: it reads every entry, and keeps one with a mask. */
#include "aes.h"

static uint8_t substitute(uint8_t byte) {
  uint8_t kept = 0;
  for (unsigned entry = 0; entry < 256; entry++)
    kept |= sbox[entry] & (uint8_t)(((entry ^ byte) - 1) >> 8);
  return kept;
}
