/* usage: primitives NAME. Runs one primitive with a secret key, for a few seconds of memcheck's. */
#include <bearssl.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <string.h>
#include "vestigia.h"

#define REPEAT(times) for (int round = 0; round < (times); round++)

static unsigned char key[32] = {1}, nonce[32], text[1 << 16], out[sizeof text + 64];

static void encrypt(const EVP_CIPHER *cipher) {
  EVP_CIPHER_CTX *state = EVP_CIPHER_CTX_new();
  int length;
  EVP_EncryptInit_ex(state, cipher, NULL, NULL, NULL);
  vestigia_secret(key, sizeof key);
  EVP_EncryptInit_ex(state, NULL, NULL, key, nonce);
  REPEAT(600) EVP_EncryptUpdate(state, out, &length, text, sizeof text);
}

static void hash(const EVP_MD *digest) {
  EVP_MD_CTX *state = EVP_MD_CTX_new();
  EVP_DigestInit(state, digest);
  vestigia_secret(key, sizeof key);
  EVP_DigestUpdate(state, key, sizeof key);
  REPEAT(400) EVP_DigestUpdate(state, text, sizeof text);
  EVP_DigestFinal(state, out, NULL);
}

int main(int argc, char **argv) {
  const char *name = argc == 2 ? argv[1] : "";
  if (sodium_init() < 0)
    return 2;
  if (EVP_get_cipherbyname(name)) {
    encrypt(EVP_get_cipherbyname(name));
  } else if (EVP_get_digestbyname(name)) {
    hash(EVP_get_digestbyname(name));
  } else if (!strcmp(name, "sodium-blake2b")) {
    vestigia_secret(key, sizeof key);
    REPEAT(600) crypto_generichash(out, 32, text, sizeof text, key, sizeof key);
  } else if (!strcmp(name, "sodium-ed25519")) {
    unsigned char public_key[32], secret_key[64];
    vestigia_secret(key, sizeof key);
    crypto_sign_seed_keypair(public_key, secret_key, key);
    REPEAT(1500) crypto_sign_detached(out, NULL, text, 32, secret_key);
  } else if (!strcmp(name, "bearssl-aes")) {
    br_aes_ct64_ctr_keys keys;
    vestigia_secret(key, sizeof key);
    br_aes_ct64_ctr_init(&keys, key, sizeof key);
    REPEAT(50) br_aes_ct64_ctr_run(&keys, nonce, 0, out, sizeof text);
  } else if (!strcmp(name, "bearssl-p256")) {
    vestigia_secret(key + 1, sizeof key - 1);
    REPEAT(150) br_ec_p256_m31.mulgen(out, key, sizeof key, BR_EC_secp256r1);
  } else {
    return 2;
  }
  vestigia_public(out, 65);
  return 0;
}
