/* A secret coefficient is divided by a constant. A compiler may multiply, or really divide. */
#include <stdint.h>

#include "vestigia.h"

__attribute__((noinline)) int32_t subject(int32_t coefficient) {
  return coefficient / 3329;
}

int main(void) {
  int32_t coefficient = 0;
  vestigia_secret(&coefficient, sizeof coefficient);
  int32_t quotient = subject(coefficient);
  vestigia_public(&quotient, sizeof quotient);
}
