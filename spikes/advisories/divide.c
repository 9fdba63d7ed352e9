/* KyberSlash: a secret coefficient rounded to one bit by a division. -DFIXED=1 multiplies instead.
 * With an argument it tests itself. */
#include <stdint.h>

#include "vestigia.h"

#define MODULUS 3329

__attribute__((noinline)) uint32_t round_to_bit(uint16_t coefficient) {
  uint32_t doubled = 2 * (coefficient & 0xfff) + MODULUS / 2;
#if FIXED
  return doubled * ((1 << 28) / MODULUS + 1) >> 28 & 1;
#else
  return doubled / MODULUS & 1; // site: Divide
#endif
}

int main(int argc, char **argv) {
  (void)argv;
  if (argc > 1) {
    for (uint16_t i = 0; i < MODULUS; i++)
      if (round_to_bit(i) != (i > MODULUS / 4 && i <= 3 * MODULUS / 4))
        return 1;
    return 0;
  }
  uint16_t coefficient = 1000;
  vestigia_secret(&coefficient, sizeof coefficient);
  uint32_t bit = round_to_bit(coefficient);
  vestigia_public(&bit, sizeof bit);
}
