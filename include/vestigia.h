/* vestigia.h: the marks that tell vestigia which bytes are secret.
 * SPDX-License-Identifier: MIT
 *
 * One header for C99 and C++, with nothing to link. A harness that runs on its
 * own behaves as if the marks were absent.
 *
 *   vestigia_secret(p, n)   These bytes are secret and any value is valid.
 *                           vestigia may replace them with the run's secret.
 *   vestigia_public(p, n)   These bytes may be known from here on.
 *   vestigia_draw(p, n)     Replace these bytes with the run's secret, without
 *                           marking them: the seed of a structured key.
 *   vestigia_derived(p, n)  These bytes are secret as they stand.
 *   vestigia_next()         while (vestigia_next()) { ... } lets one process
 *                           try many secrets. On its own it is true once.
 *
 * The audited region runs from the first secret or derived mark to the end of
 * the loop's pass, or of the process. Names that end in _ are private.
 */
#ifndef VESTIGIA_H
#define VESTIGIA_H

#include <stddef.h>
#include <stdint.h>

#define VESTIGIA_PROTOCOL_ 1
#define VESTIGIA_SECRET_ 1
#define VESTIGIA_PUBLIC_ 2
#define VESTIGIA_DRAW_ 3
#define VESTIGIA_DERIVED_ 4
#define VESTIGIA_NEXT_ 5

#define VESTIGIA_UNANSWERED_ 0
#define VESTIGIA_YES_ 1
#define VESTIGIA_NO_ 2
#define VESTIGIA_AGAIN_ 3

/* "VSTG": a prctl option that no kernel knows, and the QEMU plugin watches for. */
#define VESTIGIA_OPTION_ 0x56535447

#define VESTIGIA_INLINE_ static __inline__ __attribute__((always_inline, unused))

#ifdef __cplusplus
extern "C" {
#endif

struct vestigia_request_ {
  uint32_t protocol, mark;
  uint64_t address, length, answer;
};

/* Weak, so that every source file shares one. */
extern int vestigia_passes_;
__attribute__((weak)) int vestigia_passes_;

#if defined(__linux__) && defined(__x86_64__) && defined(__LP64__)
#define VESTIGIA_SYS_PRCTL_ 157
VESTIGIA_INLINE_ long vestigia_syscall_(long number, long a, long b, long c, long d, long e) {
  register long r10 __asm__("r10") = d;
  register long r8 __asm__("r8") = e;
  __asm__ __volatile__("syscall"
                       : "+a"(number)
                       : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                       : "rcx", "r11", "memory");
  return number;
}
#elif defined(__linux__) && defined(__aarch64__)
#define VESTIGIA_SYS_PRCTL_ 167
VESTIGIA_INLINE_ long vestigia_syscall_(long number, long a, long b, long c, long d, long e) {
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                   x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
  __asm__ __volatile__("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
  return x0;
}
#elif defined(__linux__) && defined(__riscv) && __riscv_xlen == 64
#define VESTIGIA_SYS_PRCTL_ 167
VESTIGIA_INLINE_ long vestigia_syscall_(long number, long a, long b, long c, long d, long e) {
  register long a7 __asm__("a7") = number, a0 __asm__("a0") = a, a1 __asm__("a1") = b,
                   a2 __asm__("a2") = c, a3 __asm__("a3") = d, a4 __asm__("a4") = e;
  __asm__ __volatile__("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2), "r"(a3), "r"(a4) : "memory");
  return a0;
}
#elif defined(__linux__) && defined(__arm__)
#define VESTIGIA_SYS_PRCTL_ 172
VESTIGIA_INLINE_ long vestigia_syscall_(long number, long a, long b, long c, long d, long e) {
  register long r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c,
                   r3 __asm__("r3") = d, r4 __asm__("r4") = e;
  /* r7 takes the number, but is also Thumb's frame pointer, which cannot be an operand. */
  __asm__ __volatile__("mov ip, r7\n\tmov r7, %1\n\tsvc 0\n\tmov r7, ip"
                       : "+r"(r0)
                       : "r"(number), "r"(r1), "r"(r2), "r"(r3), "r"(r4)
                       : "ip", "memory");
  return r0;
}
#else
#define VESTIGIA_SYS_PRCTL_ 0
VESTIGIA_INLINE_ long vestigia_syscall_(long number, long a, long b, long c, long d, long e) {
  (void)number, (void)a, (void)b, (void)c, (void)d, (void)e;
  return -1;
}
#endif

VESTIGIA_INLINE_ uint64_t vestigia_mark_(uint32_t mark, const volatile void *bytes, size_t length) {
  struct vestigia_request_ request;
  request.protocol = VESTIGIA_PROTOCOL_;
  request.mark = mark;
  request.address = (uintptr_t)bytes;
  request.length = length;
  /* The bytes must be in memory before the mark, and be read again after it. */
  __asm__ __volatile__("" : : "r"(bytes) : "memory");
  do {
    request.answer = VESTIGIA_UNANSWERED_;
    vestigia_syscall_(VESTIGIA_SYS_PRCTL_, VESTIGIA_OPTION_, (long)(uintptr_t)&request, 0, 0, 0);
  } while (request.answer == VESTIGIA_AGAIN_);
  return request.answer;
}

VESTIGIA_INLINE_ void vestigia_secret(volatile void *bytes, size_t length) {
  vestigia_mark_(VESTIGIA_SECRET_, bytes, length);
}

VESTIGIA_INLINE_ void vestigia_public(const volatile void *bytes, size_t length) {
  vestigia_mark_(VESTIGIA_PUBLIC_, bytes, length);
}

VESTIGIA_INLINE_ void vestigia_draw(volatile void *bytes, size_t length) {
  vestigia_mark_(VESTIGIA_DRAW_, bytes, length);
}

VESTIGIA_INLINE_ void vestigia_derived(const volatile void *bytes, size_t length) {
  vestigia_mark_(VESTIGIA_DERIVED_, bytes, length);
}

VESTIGIA_INLINE_ int vestigia_next(void) {
  uint64_t answer = vestigia_mark_(VESTIGIA_NEXT_, NULL, 0);
  if (answer != VESTIGIA_UNANSWERED_)
    return answer == VESTIGIA_YES_;
  return vestigia_passes_++ == 0;
}

#ifdef __cplusplus
}
#endif

#endif
