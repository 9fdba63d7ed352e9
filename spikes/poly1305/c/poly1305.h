/* Poly1305 (RFC 8439) with planted leaks: a subject for tests, and not for use. */
#ifndef POLY1305_H
#define POLY1305_H

#include <stddef.h>
#include <stdint.h>

void poly1305(uint8_t tag[16], const uint8_t *message, size_t length, const uint8_t key[32]);

/* Returns 1 if the tags are equal, and otherwise 0. */
int poly1305_equal(const uint8_t left[16], const uint8_t right[16]);

#endif
