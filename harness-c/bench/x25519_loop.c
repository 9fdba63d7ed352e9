/* libraries/sodium_x25519.c, with a loop over the secrets. */
#include <sodium.h>
#include "vestigia.h"

int main(void) {
  if (sodium_init() < 0)
    return 3;
  while (vestigia_next()) {
    unsigned char key[32] = {11}, peer[32] = {9}, out[32];
    vestigia_secret(key, sizeof key);
    int failed = crypto_scalarmult(out, key, peer);
    vestigia_public(&failed, sizeof failed);
    vestigia_public(out, sizeof out);
    if (failed)
      return 3;
  }
  return 0;
}
