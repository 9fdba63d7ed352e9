/* Three uses of a secret key in libsecp256k1. The argument names the one to audit. */
#include <stdlib.h>
#include <string.h>

#include <secp256k1.h>
#include <secp256k1_ecdh.h>
#include <secp256k1_preallocated.h>

#include "vestigia.h"

/* This copy of the library leaves these to its user. */
void secp256k1_default_illegal_callback_fn(const char *message, void *data) {
  (void)message, (void)data, abort();
}
void secp256k1_default_error_callback_fn(const char *message, void *data) {
  (void)message, (void)data, abort();
}

int main(int argc, char **argv) {
  const unsigned char digest[32] = {1}, peer_key[32] = {2};
  unsigned char key[32];
  for (size_t i = 0; i < sizeof key; i++)
    key[i] = 37 * i + 11;
  secp256k1_context *context = secp256k1_context_preallocated_create(
      malloc(secp256k1_context_preallocated_size(SECP256K1_CONTEXT_NONE)), SECP256K1_CONTEXT_NONE);
  secp256k1_pubkey peer;
  if (argc != 2 || !secp256k1_ec_pubkey_create(context, &peer, peer_key))
    return 1;

  struct {
    int valid;
    secp256k1_pubkey public_key;
    unsigned char shared[32];
    secp256k1_ecdsa_signature signature;
  } out = {0};
  vestigia_secret(key, sizeof key);
  if (strcmp(argv[1], "public_key") == 0)
    out.valid = secp256k1_ec_pubkey_create(context, &out.public_key, key);
  else if (strcmp(argv[1], "ecdh") == 0)
    out.valid = secp256k1_ecdh(context, out.shared, &peer, key, NULL, NULL);
  else if (strcmp(argv[1], "sign") == 0)
    out.valid = secp256k1_ecdsa_sign(context, &out.signature, digest, key, NULL, NULL);
  else
    return 1;
  vestigia_public(&out, sizeof out);
}
