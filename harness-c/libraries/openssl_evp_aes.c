/* OpenSSL AES-128 through EVP: key schedule and one block. Which code runs depends on the CPU. */
#include <openssl/evp.h>
#include "vestigia.h"

int main(void) {
  unsigned char key[16] = {1}, in[16] = {0}, out[32];
  int length;
  EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
  if (!EVP_EncryptInit_ex(context, EVP_aes_128_ecb(), NULL, NULL, NULL))
    return 3;
  vestigia_secret(key, sizeof key);
  if (!EVP_EncryptInit_ex(context, NULL, NULL, key, NULL) ||
      !EVP_EncryptUpdate(context, out, &length, in, sizeof in))
    return 3;
  vestigia_public(out, sizeof in);
  return 0;
}
