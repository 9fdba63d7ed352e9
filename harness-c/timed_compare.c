/* A 512-byte comparison, for `vestigia time`. With no argument it stops at the
   first difference. With any argument it ignores the secret. */
#include "vestigia.h"

enum { LENGTH = 512 };

/* Volatile, so that the compiler keeps the loop as written. */
static int equal(const volatile uint8_t *left, const volatile uint8_t *right) {
  for (int i = 0; i < LENGTH; i++)
    if (left[i] != right[i])
      return 0;
  return 1;
}

int main(int argc, char **argv) {
  static uint8_t key[LENGTH], guess[LENGTH];
  (void)argv;
  while (vestigia_next()) {
    vestigia_secret(key, sizeof key);
    int same = equal(argc > 1 ? guess : key, guess);
    vestigia_public(&same, sizeof same);
  }
}
