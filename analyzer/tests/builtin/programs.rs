//! Whole programs: threads, children, signals, libraries and system calls.

use vestigia_isa::Isa;

use crate::answers::{Via, assert_answers, sites};
use crate::common::{Scratch, WITH_TAINT};
use crate::{built, holds_everywhere, run_fixed};

fn on_x86_64(text: &str) -> crate::Outcome {
    run_fixed(&built(Isa::X86_64, text, &[]))
}

#[test]
fn a_secret_is_handed_between_threads_that_spin() {
    let text = "static volatile int turn; static volatile uint8_t box;
        static void *work(void *unused) {
          for (int i = 0; i < 40; i++) {
            while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) != 1) {}
            if (i == 39)
              sink = table[box]; // leak: address
            else if (i & 1)
              sink = table[box];
            __atomic_fetch_sub(&turn, 1, __ATOMIC_RELEASE);
          }
        }
        int main(void) {
          pthread_t thread;
          pthread_create(&thread, NULL, work, NULL);
          MARK;
          for (int i = 0; i < 40; i++) {
            box = key[i & 15] & -(i == 39 || i % 2 == 0);
            __atomic_fetch_add(&turn, 1, __ATOMIC_RELEASE);
            while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE)) {}
          }
          pthread_join(thread, NULL);
        }";
    holds_everywhere(text, &["-O0"]);
}

#[test]
fn threads_that_lock_and_count_raise_no_doubt() {
    let text = "static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; static int left = 3;
        static void *work(void *unused) {
          for (int i = 0; i < 50; i++) { pthread_mutex_lock(&lock); sink += key[i & 15]; pthread_mutex_unlock(&lock); }
          if (!__atomic_sub_fetch(&left, 1, __ATOMIC_ACQ_REL)) puts(\"last\");
        }
        int main(void) {
          pthread_t threads[3];
          MARK;
          for (int i = 0; i < 3; i++) pthread_create(threads + i, NULL, work, NULL);
          for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
        }";
    holds_everywhere(text, &[]);
}

#[test]
fn a_thread_that_is_still_running_at_the_exit_is_followed() {
    let text = "static volatile int done;
        static void *work(void *unused) {
          LEAK; // leak: address
          for (done = 1;;) sink = table[1];
        }
        int main(void) { pthread_t thread; MARK; pthread_create(&thread, NULL, work, NULL); while (!done) {} }";
    holds_everywhere(text, &[]);
}

#[test]
fn a_loop_that_has_long_been_clean_is_still_watched() {
    let text = "static volatile uint64_t from[64], to[64]; static uint64_t constants[8];
        static __attribute__((noinline)) void stir(volatile uint64_t *out, volatile uint64_t *in) {
          out[0] = in[0] ^ in[1]; out[1] = in[1] + in[2]; out[2] = in[2] & in[3]; out[3] = in[3] | in[0];
          out[4] = in[4] ^ in[5]; out[5] = in[5] + in[6]; out[6] = in[6] & in[7]; out[7] = in[7] | in[4];
        }
        static void wear_in(void) { for (int i = 0; i < 5000; i++) stir(to + 8 * (i & 3), from + 8 * (i & 1)); }
        int main(void) {
          MARK;
          wear_in();
          from[23] = key[0];
          stir(to + 40, from + 16);
          sink = table[to[47] & 255]; // leak: address
          sink = table[to[45] & 255];
          for (int i = 0; i < 16; i++) from[i] = i & 7 ? 0 : key[1];
          wear_in();
          sink = table[to[1] & 255];
          stir(from + 1, from);
          sink = table[from[2] & 255]; // leak: address
          stir(to, constants);
          sink = table[to[0] & 255];
        }";
    holds_everywhere(text, &["-O2"]);
}

#[test]
fn a_child_has_its_own_copy_of_the_taint() {
    let text = "int main(void) {
          MARK;
          if (!fork()) { vestigia_public(key, 1); LEAK; _exit(0); }
          wait(NULL);
          if (!fork()) {
            usleep(50000);
            LEAK; // leak: address
            _exit(0);
          }
          key[0] = 0;
          LEAK;
        }";
    holds_everywhere(text, &[]);
}

#[test]
fn a_child_may_do_the_marking() {
    let text = "int main(void) { if (fork()) return wait(NULL) < 0; MARK;
        LEAK; // leak: address
    }";
    holds_everywhere(text, &["-static"]);
}

#[test]
fn what_cannot_be_followed_into_a_child_is_a_doubt() {
    on_x86_64("int main(void) { sink = system(\"true\"); MARK; if (!fork()) _exit(0); wait(0); }")
        .exits(0);
    on_x86_64("int main(void) { MARK; sink = system(\"true\"); }").refuses(&["child", "exec"]);
    on_x86_64("int main(void) { MARK; if (!fork()) *(volatile int *)0 = 0; wait(0); }")
        .refuses(&["child", "killed"]);
    for (early, late) in [("MARK;", ""), ("", "MARK;")] {
        let text = format!(
            "int main(void) {{ {early}
              volatile uint8_t *shared = mmap(0, 2, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
              if (!fork()) {{ while (!shared[1]) {{}} sink = table[shared[0]]; _exit(0); }}
              {late} shared[0] = key[0]; shared[1] = 1; wait(0);
            }}"
        );
        on_x86_64(&text).refuses(&["shared with another process"]);
    }
}

#[test]
fn registers_keep_their_taint_across_a_signal() {
    let text = "static volatile int ticks;
        static void tick(int number, siginfo_t *info, void *context) { ticks += table[info->si_signo] + 1; }
        NOINLINE static void litter(void) { volatile uint8_t stale[8192]; for (int i = 0; i < 8192; i++) stale[i] = key[i & 15]; }
        int main(void) {
          static char stack[65536];
          sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL);
          sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = tick, .sa_flags = SA_SIGINFO | FLAGS}, NULL);
          MARK;
          litter();
          unsigned long held = key[0], mask = 0;
          setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
          while (ticks < 5) __asm__ volatile(\"\" : \"+r\"(held), \"+r\"(mask));
          sink = table[held & mask];
          sink = table[held]; // leak: address
        }";
    holds_everywhere(text, &["-DFLAGS=0"]);
    holds_everywhere(text, &["-DFLAGS=SA_ONSTACK"]);
}

#[test]
fn a_handler_may_leak_and_leave_by_a_long_jump() {
    let text = "static sigjmp_buf back;
        static void handle(int number) {
          LEAK; // leak: address
          siglongjmp(back, 1);
        }
        int main(void) { MARK; signal(SIGUSR1, handle); if (!sigsetjmp(back, 1)) raise(SIGUSR1); }";
    holds_everywhere(text, &[]);
}

#[test]
fn a_fault_that_is_caught_is_a_doubt_that_names_the_instruction() {
    let text = "static sigjmp_buf back; static void handle(int number) { siglongjmp(back, 1); }
        int main(void) { signal(SIGSEGV, handle); MARK; if (!sigsetjmp(back, 1)) sink = *(volatile int *)8; }";
    let report = on_x86_64(text).refuses(&["other accesses than"]).json();
    assert_eq!(report["doubts"][0]["at"][0][0]["function"], "main");
}

#[test]
fn an_instruction_without_a_rule_is_a_doubt() {
    let text = "int main(void) { MARK; __asm__ volatile(\".insn 4, 0x0d007057\"); }";
    let outcome = built(Isa::Riscv64, text, &[]).analyse(Via::Builtin, &["--cpu", "max"]);
    assert_eq!(
        outcome.refuses(&["no rule for an instruction"]).json()["doubts"][0]["at"][0][0]["function"],
        "main"
    );
}

#[test]
fn the_kernel_reads_and_replaces_buffers() {
    let text = "int main(void) {
          int zero = open(\"/dev/zero\", O_RDONLY);
          MARK;
          readv(zero, (struct iovec[]){{key, 2}, {key + 4, 2}}, 2);
          sink = table[key[1]] + table[key[5]];
          write(1, key, 2);
          sink = table[key[2]]; // leak: address
          uint8_t *volatile page = mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          page[9] = key[9];
          page = mremap(page, 4096, 1 << 20, MREMAP_MAYMOVE);
          sink = table[page[9]]; // leak: address
          page = mmap(page, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
          sink = table[page[9]];
        }";
    holds_everywhere(text, &[]);
}

#[test]
fn a_secret_that_reaches_the_kernel_is_a_site() {
    let calls = [
        "write(1, key, 1)",
        "writev(1, &(struct iovec){key + 3, 1}, 1)",
        "access((char *)key, 0)",
        "lseek(0, key[0], 0)",
        "_exit(key[3] & 0x80)",
    ];
    for (isa, call) in WITH_TAINT.into_iter().cycle().zip(calls) {
        let report = run_fixed(&built(isa, &format!("int main(void) {{ MARK; {call}; }}"), &[]))
            .exits(1)
            .json();
        assert_eq!(sites(&report, "leak")[0]["class"], "syscall", "{call}");
    }
    on_x86_64("int main(void) { MARK; syscall(999, key); }")
        .refuses(&["system call whose buffers"]);
}

#[test]
fn random_and_drawn_bytes_mask_nothing() {
    for fill in ["getentropy(mask, 8)", "vestigia_draw(mask, 8)"] {
        let text = format!(
            "int main(void) {{ uint8_t mask[8] = {{0}}; MARK; {fill};
              sink = table[mask[0]];
              sink = table[key[0] & mask[0] & mask[1] & mask[2] & mask[3] & mask[4] & mask[5] & mask[6] & mask[7]]; // leak: address
            }}"
        );
        assert_answers(&text, "h.c", Via::Builtin, &on_x86_64(&text));
    }
}

#[test]
fn a_library_that_is_opened_in_the_region_is_followed() {
    let scratch = Scratch::new();
    scratch
        .write("late.c", "#include \"case.h\"\nvoid look(uint8_t index) { sink = table[index]; }");
    scratch.compile("gcc", &["late.c", "-shared", "-fPIC"]);
    std::fs::rename(scratch.path().join("h"), scratch.path().join("late.so")).unwrap();
    scratch.build_text(
        "#include <dlfcn.h>
        int main(void) { uint8_t key = 1; vestigia_secret(&key, 1);
          ((void (*)(uint8_t))dlsym(dlopen(\"./late.so\", RTLD_LAZY), \"look\"))(key); }",
        &["-ldl"],
    );
    let report = run_fixed(&scratch).exits(1).json();
    assert_eq!(
        Vec::from_iter(sites(&report, "leak").iter().map(|site| &site["function"])),
        ["look"]
    );
}

#[test]
fn taint_survives_an_exception() {
    let text = "#include <stdexcept>\n#include <string>\n#include <vector>\n#include \"case.h\"
        NOINLINE static void fail(std::vector<uint8_t> copy) { throw copy; }
        int main() {
          std::vector<uint8_t> key(40, 1);
          vestigia_secret(key.data(), key.size());
          try { fail(key); } catch (const std::vector<uint8_t> &caught) {
            sink = table[caught.size()] + std::string(\"label\").find('z');
            sink = table[caught[33]]; // leak: address
          }
        }";
    let scratch = Scratch::new();
    scratch.write("h.cpp", text);
    scratch.compile("g++", &["h.cpp"]);
    assert_answers(text, "h.cpp", Via::Builtin, &run_fixed(&scratch));
}

#[test]
fn a_string_function_leaks_only_what_it_was_asked_about() {
    let text = "static struct { char name[21]; char key[200]; } it __attribute__((aligned(64))) = {\"a label of 20 bytes.\", \"key\"};
        int main(void) { char *volatile name = it.name, copy[64]; vestigia_derived(it.key, sizeof it.key); sink = it.key[199]; CALL; }";
    let harmless = "-DCALL=sink = table[strnlen(name, 99)] + !memchr(name, 'z', 21) + !strrchr(name, 'l') \
        + table[!memcmp(name, name + 1, 20 * !!name)] + table[*(char *volatile)strcpy(copy, name)] + strncmp(name, copy, 50)";
    for flags in [&[][..], &["-static"]] {
        holds_everywhere(text, &[flags, &[harmless]].concat());
        for call in
            ["-DCALL=sink = !memchr(name, 'z', 22)", "-DCALL=name[20] = 1; sink = strlen(name)"]
        {
            for isa in [Isa::X86_64, Isa::Riscv64] {
                run_fixed(&built(isa, text, &[flags, &[call]].concat())).exits(1);
            }
        }
    }
}

#[test]
fn a_secret_size_for_the_allocator_is_a_leak() {
    on_x86_64("int main(void) { MARK; void *volatile block = malloc(key[0]); }").exits(1);
}

#[test]
fn callers_from_before_the_mark_are_named() {
    let text = "NOINLINE static void inner(void) { MARK; LEAK; }
        NOINLINE static void outer(void) { inner(); sink = 1; }
        int main(void) { outer(); }";
    for isa in WITH_TAINT {
        let report = run_fixed(&built(isa, text, &[])).exits(1).json();
        let frames = report["sites"][0]["stacks"][0].as_array().unwrap();
        assert_eq!(
            Vec::from_iter(frames.iter().map(|it| &it["function"])),
            ["inner", "outer", "main"],
            "{isa}"
        );
    }
}

#[test]
fn a_key_that_nothing_reads_is_never_clean() {
    for (name, isa) in
        [("loopholes/neighbour_read.c", Isa::X86_64), ("verdicts/marked_too_late.c", Isa::Arm)]
    {
        let scratch = Scratch::new();
        scratch.build(isa, name, &[]);
        run_fixed(&scratch).refuses(&["nothing read the marked bytes"]);
    }
}

#[test]
fn a_harness_that_hangs_is_stopped() {
    let scratch = built(Isa::X86_64, "int main(void) { MARK; for (;;) sink = 1; }", &[]);
    scratch.analyse(Via::Builtin, &["--timeout", "1"]).refuses(&["timed out"]);
}

#[test]
fn a_pass_that_uses_the_secret_of_the_pass_before_leaks() {
    let text = "int main(void) { while (vestigia_next()) { LEAK; MARK; } }";
    let scratch = built(Isa::host().unwrap(), text, &[]);
    for command in
        [&["check"][..], &["check", "--taint", "memcheck"], &["run", "--taint", "builtin"]]
    {
        scratch.vestigia(&[command, &["--runs", "1", "./h"]].concat()).exits(1);
    }
}

#[test]
fn the_users_own_allocator_gets_no_summary() {
    let text = "NOINLINE void *valloc(size_t size) { LEAK; return NULL; }
        NOINLINE int __memcmp_mine(char *a, char *b, size_t n) { return LEAK; }
        int main(void) { MARK; CALL; }";
    for call in ["-DCALL=sink = !valloc(1)", "-DCALL=__memcmp_mine(\"a\", \"b\", 1)"] {
        for flags in [&[call, "-g0"][..], &[call, "-g0", "-static"]] {
            run_fixed(&built(Isa::X86_64, text, flags)).exits(1);
        }
    }
}

#[test]
fn a_secret_that_passes_through_a_mapped_file_is_never_clean() {
    let text = "int main(void) {
          int file = memfd_create(\"alias\", 0);
          ftruncate(file, 4096);
          volatile uint8_t *one = mmap(0, 1, 3, MAP_SHARED, file, 0), *other = mmap(0, 1, 1, MAP_SHARED, file, 0);
          MARK;
          *one = key[0]; sink = table[*other]; *one = 0;
        }";
    on_x86_64(text).refuses(&["or a file"]);
}

#[test]
fn a_signals_frame_erases_no_taint_beside_it() {
    let text = "#include <ucontext.h>
        static struct { uint8_t key[16], stack[4400]; } it;
        static void handle(int number) {}
        static void body(void) { syscall(200 /* tkill */, gettid(), SIGUSR1); }
        int main(void) {
          ucontext_t here, there;
          signal(SIGUSR1, handle);
          vestigia_secret(it.key, 16);
          getcontext(&there);
          there.uc_stack = (stack_t){it.stack, 0, sizeof it.stack}, there.uc_link = &here;
          makecontext(&there, body, 0);
          swapcontext(&here, &there);
          sink = table[it.key[0]]; // leak: address
        }";
    assert_answers(text, "h.c", Via::Builtin, &on_x86_64(text));
}

#[test]
fn discarded_pages_and_polled_descriptors_hold_no_stale_secret() {
    let text = "#include <poll.h>
        int main(void) {
          uint8_t *page = mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          vestigia_secret(page, 4096);
          sink = page[99];
          struct pollfd *polled = (void *)page;
          polled->fd = 0, polled->events = POLLIN;
          poll(polled, 1, 0);
          sink = table[polled->revents];
          madvise(page, 4096, MADV_DONTNEED);
          sink = table[page[99]];
        }";
    holds_everywhere(text, &[]);
}

#[test]
fn a_handler_sees_the_taint_of_the_registers_that_it_interrupted() {
    for (isa, register, saved) in [
        (Isa::X86_64, "r13", "gregs[REG_R13]"),
        (Isa::Aarch64, "x23", "regs[23]"),
        (Isa::Riscv64, "s7", "__gregs[23]"),
        (Isa::Arm, "r9", "arm_r9"),
        (Isa::I386, "esi", "gregs[REG_ESI]"),
    ] {
        let text = format!(
            "static volatile int done;
            static void handle(int number, siginfo_t *info, ucontext_t *context) {{
              sink = table[info->si_signo];
              sink = table[context->uc_mcontext.{saved} & 255]; // leak: address
              done = 1;
            }}
            int main(void) {{
              sigaction(SIGALRM, &(struct sigaction){{.sa_sigaction = (void *)handle, .sa_flags = SA_SIGINFO}}, NULL);
              MARK;
              ualarm(20000, 20000);
              register unsigned long held __asm__(\"{register}\") = key[0];
              while (!done) __asm__ volatile(\"\" : \"+r\"(held));
            }}"
        );
        assert_answers(&text, "h.c", Via::Builtin, &run_fixed(&built(isa, &text, &[])));
    }
}

#[test]
fn so_does_one_on_i386_that_takes_them_as_its_second_argument() {
    let text = "static volatile int done;
        static void handle(int number, volatile struct sigcontext saved) {
          sink = table[saved.edi & 255];
          sink = table[saved.esi & 255]; // leak: address
          done = 1;
        }
        int main(void) {
          signal(SIGALRM, (void *)handle);
          MARK;
          ualarm(20000, 20000);
          unsigned long held = key[0];
          while (!done) __asm__ volatile(\"\" : \"+S\"(held) : \"D\"(3));
        }";
    assert_answers(text, "h.c", Via::Builtin, &run_fixed(&built(Isa::I386, text, &[])));
}
