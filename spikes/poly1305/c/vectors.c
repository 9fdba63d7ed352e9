/* Reads lines of "KEY TAG MESSAGE" in hex, and prints how many tags are accepted while a forgery
 * of them is refused. */
#include <stdio.h>

#include "poly1305.h"

static size_t from_hex(uint8_t *bytes, const char *hex) {
  size_t length = 0;
  while (sscanf(hex + 2 * length, "%2hhx", bytes + length) == 1)
    length++;
  return length;
}

int main(void) {
  char key_hex[65], tag_hex[33], message_hex[1025];
  uint8_t key[33], given[17], message[513], tag[16];
  int passed = 0;
  while (scanf("%64s %32s %1024s", key_hex, tag_hex, message_hex) == 3) {
    from_hex(key, key_hex);
    from_hex(given, tag_hex);
    poly1305(tag, message, from_hex(message, message_hex), key);
    int accepted = poly1305_equal(tag, given);
    given[15] ^= 1;
    passed += accepted && !poly1305_equal(tag, given);
  }
  printf("%d\n", passed);
}
