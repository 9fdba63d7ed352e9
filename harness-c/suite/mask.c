/* Each bit of a secret message becomes 0 or 1665, through a mask. The source has no branch,
 * but a compiler may see through the mask and put one in. */
#include <stdint.h>

#include "vestigia.h"

/* Without restrict, clang adds a branching loop for buffers that overlap. That would never run
 * here, and code that does not run is not checked. */
__attribute__((noinline)) void subject(int16_t *restrict coefficients, const uint8_t *message) {
  for (unsigned byte = 0; byte < 32; byte++) {
    for (unsigned bit = 0; bit < 8; bit++) {
      int16_t all_or_none = -(int16_t)((message[byte] >> bit) & 1);
      coefficients[8 * byte + bit] = all_or_none & 1665;
    }
  }
}

int main(void) {
  uint8_t message[32] = {0};
  int16_t coefficients[256];
  vestigia_secret(message, sizeof message);
  subject(coefficients, message);
  vestigia_public(coefficients, sizeof coefficients);
}
