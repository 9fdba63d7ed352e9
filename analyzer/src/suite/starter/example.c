/* An example harness: mark the secret, call your code, and mark what may be known. */
#include <stddef.h>
#include <stdint.h>

#include "vestigia.h"

#ifndef LEAKY
/* Reads every byte, whatever it finds. */
static int tags_differ(const uint8_t *a, const uint8_t *b, size_t length) {
  uint8_t difference = 0;
  for (size_t i = 0; i < length; i++)
    difference |= a[i] ^ b[i];
  return difference;
}
#else
/* Stops at the first difference, so its time tells how much of a guess was right. */
static int tags_differ(const volatile uint8_t *a, const uint8_t *b, size_t length) {
  for (size_t i = 0; i < length; i++)
    if (a[i] != b[i])
      return 1;
  return 0;
}
#endif

int main(void) {
  uint8_t tag[16] = {0}, guess[16] = {0};
  vestigia_secret(tag, sizeof tag);

  int is_wrong = tags_differ(tag, guess, sizeof tag) != 0;

  /* Whoever sent the guess learns whether it was accepted. */
  vestigia_public(&is_wrong, sizeof is_wrong);
  return 0;
}
