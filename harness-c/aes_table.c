/* The secret chooses the address, so the cache tells which entry was read. */
#include "aes.h"

static uint8_t substitute(uint8_t byte) {
  return sbox[byte]; // leak: address
}
