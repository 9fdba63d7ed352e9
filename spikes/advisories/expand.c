/* Clangover: each secret bit expanded to 0 or 1665 by a mask, which a compiler may turn back into
 * a branch. -DFIXED=1 hides from it that the mask has only two values. */
#include <stdint.h>

#include "vestigia.h"

__attribute__((noinline)) void expand(int16_t coefficients[256], const uint8_t message[32]) {
  for (unsigned byte = 0; byte < 32; byte++)
    for (unsigned bit = 0; bit < 8; bit++) {
      int16_t mask = -(int16_t)(message[byte] >> bit & 1);
#if FIXED
      __asm__("" : "+r"(mask));
#endif
      coefficients[8 * byte + bit] = mask & 1665;
    }
}

int main(void) {
  uint8_t message[32] = {1};
  int16_t coefficients[256];
  vestigia_secret(message, sizeof message);
  expand(coefficients, message);
  vestigia_public(coefficients, sizeof coefficients);
}
