/* A table read at a secret index with -DBY_INDEX, and otherwise scanned whole. */
#include "vestigia.h"

static volatile uint8_t table[256];

static uint8_t look_up(uint8_t key) {
#ifdef BY_INDEX
  return table[key];
#else
  uint8_t entry = 0;
  for (uint32_t i = 0; i < 256; i++)
    entry |= table[i] & ((i ^ key) - 1) >> 8;
  return entry;
#endif
}

int main(void) {
  uint8_t key = 1;
  vestigia_secret(&key, sizeof key);
  uint8_t entry = look_up(key);
  vestigia_public(&entry, sizeof entry);
}
