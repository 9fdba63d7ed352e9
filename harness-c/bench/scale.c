/* usage: scale CALLS DEPTH. X25519 so many times, then 1,000 leaking loads at that call depth. */
#include <sodium.h>
#include <stdlib.h>
#include "vestigia.h"

#define TEN(x) x x x x x x x x x x

static volatile unsigned char table[256], sink;

__attribute__((noinline)) static void descend(int depth, unsigned char index) {
  if (depth > 1) {
    descend(depth - 1, index);
    sink = 0;
    return;
  }
#ifdef TEN_TIMES_THE_SITES
  TEN(TEN(TEN(TEN(sink = table[index];))))
#else
  TEN(TEN(TEN(sink = table[index];)))
#endif
}

int main(int argc, char **argv) {
  unsigned char key[32] = {11}, point[32] = {9};
  if (argc != 3)
    return 3;
  vestigia_secret(key, sizeof key);
  for (int calls = atoi(argv[1]); calls > 0; calls--)
    sink = (unsigned char)crypto_scalarmult(point, key, point);
  descend(atoi(argv[2]), point[0]);
  return 0;
}
