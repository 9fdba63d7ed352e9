/* libsodium's Poly1305 over 64 bytes, with a loop over the secrets. */
#include <sodium.h>
#include "vestigia.h"

int main(void) {
  if (sodium_init() < 0)
    return 3;
  while (vestigia_next()) {
    unsigned char key[32] = {11}, message[64] = {7}, tag[16];
    vestigia_secret(key, sizeof key);
    crypto_onetimeauth(tag, message, sizeof message, key);
    vestigia_public(tag, sizeof tag);
  }
  return 0;
}
