/* The runner loads a driver, so it cannot be static. glibc 2.34 gave new versions to the few symbols
 * below; asking for their first versions lets a cross-compiled runner start on an older board. */
#ifndef OLD_GLIBC_H
#define OLD_GLIBC_H
#ifdef FOR_OLD_GLIBC

#if defined(__aarch64__)
#define FIRST_GLIBC "GLIBC_2.17"
#elif defined(__arm__)
#define FIRST_GLIBC "GLIBC_2.4"
#elif defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#elif defined(__riscv)
#define FIRST_GLIBC "GLIBC_2.27"
#endif

__asm__(".symver dlopen, dlopen@" FIRST_GLIBC);
__asm__(".symver dlsym, dlsym@" FIRST_GLIBC);
__asm__(".symver dlerror, dlerror@" FIRST_GLIBC);
__asm__(".symver first_start_main, __libc_start_main@" FIRST_GLIBC);
int first_start_main(void *, int, char **, void *, void *, void *, void *);

/* The link passes --wrap, because the call itself is in the toolchain's crt1.o. */
__attribute__((weak)) int __wrap___libc_start_main(void *main, int argc, char **argv, void *init, void *fini,
                                                   void *loader_fini, void *stack_end) {
    return first_start_main(main, argc, argv, init, fini, loader_fini, stack_end);
}

#endif
#endif
