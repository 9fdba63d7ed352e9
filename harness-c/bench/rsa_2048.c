/* Mbed TLS's RSA-2048 private operation. `rsa_2048 generate` prints two primes, and the harness
   reads them from its input. The secret varies the low bytes of both CRT exponents, which keeps
   the work that of a real key; the result is then wrong, and Mbed TLS says so after making it. */
#define MBEDTLS_ALLOW_PRIVATE_ACCESS
#include <mbedtls/rsa.h>
#include <stdio.h>
#include "vestigia.h"

static int counter_bytes(void *state, unsigned char *out, size_t length) {
  for (uint64_t *counter = state; length--;)
    *out++ = (unsigned char)((*counter = *counter * 6364136223846793005u + 1) >> 56);
  return 0;
}

int main(int argc, char **argv) {
  static const unsigned char exponent[] = {1, 0, 1};
  unsigned char primes[2][128], message[256] = {0, 1, 2}, out[256];
  uint64_t counter = 1;
  mbedtls_rsa_context rsa = {0};
  (void)argv;
#if MBEDTLS_VERSION_MAJOR >= 3
  mbedtls_rsa_init(&rsa);
#else
  mbedtls_rsa_init(&rsa, MBEDTLS_RSA_PKCS_V15, 0);
#endif
  if (argc > 1)
    return mbedtls_rsa_gen_key(&rsa, counter_bytes, &counter, 2048, 65537) ||
           mbedtls_rsa_export_raw(&rsa, NULL, 0, primes[0], 128, primes[1], 128, NULL, 0, NULL, 0) ||
           fwrite(primes, sizeof primes, 1, stdout) != 1;
  if (fread(primes, sizeof primes, 1, stdin) != 1 ||
      mbedtls_rsa_import_raw(&rsa, NULL, 0, primes[0], 128, primes[1], 128, NULL, 0, exponent, 3) ||
      mbedtls_rsa_complete(&rsa))
    return 3;

  vestigia_secret(rsa.DP.p, 120);
  vestigia_secret(rsa.DQ.p, 120);
  int result = mbedtls_rsa_private(&rsa, counter_bytes, &counter, message, out);
  vestigia_public(&result, sizeof result);
  vestigia_public(out, sizeof out);
  return 0;
}
