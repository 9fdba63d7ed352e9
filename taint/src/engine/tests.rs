//! A block that has run often gives what it would give if it ran for the first time.

use fastrand::Rng;

use super::*;
use crate::word::Word;

/// Five of its words lie in one page, and three in the next.
const STACK: u64 = 0x8000 - 40;
const NAMES: [&str; 6] = ["a0", "a1", "a2", "a3", "a4", "a5"];

/// RISC-V code on a0 to a5 and eight words of stack, with its loads and its stores.
fn random_block(rng: &mut Rng) -> (Code, Vec<Access>, Vec<Access>) {
    // add, sub, and, or, xor, mul, sltu, srl and divu.
    const OPERATIONS: [u32; 9] =
        [0x33, 0x4000_0033, 0x7033, 0x6033, 0x4033, 0x0200_0033, 0x3033, 0x5033, 0x0200_5033];
    let (mut instructions, mut loads, mut stores) = (Vec::new(), Vec::new(), Vec::new());
    let (mut kind, mut offset) = (0, 0);
    for instruction in 0..40 {
        let [to, left, right] = [(); 3].map(|()| rng.u32(10..16));
        let extends_a_row = kind < 2 && rng.bool();
        offset = if extends_a_row { (offset + 8) % 64 } else { 8 * rng.u32(..8) };
        kind = if extends_a_row { kind } else { rng.u8(..6) };
        let access =
            Access { address: STACK + u64::from(offset), value: 0xff0, instruction, bytes: 8 };
        let word = match kind {
            0 => {
                loads.push(access);
                offset << 20 | 2 << 15 | to << 7 | 0x3003
            }
            1 => {
                stores.push(access);
                offset >> 5 << 25 | right << 20 | 2 << 15 | (offset & 31) << 7 | 0x3023
            }
            _ => right << 20 | left << 15 | to << 7 | rng.choice(OPERATIONS).unwrap(),
        };
        instructions.push(word.to_le_bytes().to_vec());
    }
    (Code { start: GuestAddr(0x1000), instructions }, loads, stores)
}

pub(super) fn random_word(rng: &mut Rng) -> Word {
    let mask = rng.u64(..) >> rng.u8(..64);
    let words = [Word::known(mask), Word::UNKNOWN, Word::VARIES, Word::SECRET];
    rng.choice(words).unwrap().moved(|bits| bits & mask)
}

#[test]
fn a_shortcut_changes_no_result() {
    let (mut shortened, mut missed) = (0, 0);
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (code, mut loads, stores) = random_block(rng);
        let (mut hot, mut cold) = (Engine::new(Isa::Riscv64), Engine::new(Isa::Riscv64));
        let block = hot.define(code.clone());
        let mut registers = NAMES.map(|_| random_word(rng));
        let mut memory = Memory::default();
        memory.set(GuestAddr(STACK), 32, Taint::Secret);
        for _ in 0..100 {
            match rng.u8(..30) {
                0 => registers[rng.usize(..6)] = random_word(rng),
                1 => memory.set_secret_bits(GuestAddr(STACK + rng.u64(..64)), rng.u8(..)),
                2 => loads.iter_mut().take(1).for_each(|load| load.value = rng.u64(..)),
                _ => {}
            }
            let [mut loads, mut stores] = [loads.clone(), stores.clone()];
            if let Some(stray) = loads.iter_mut().chain(&mut stores).nth(rng.usize(..400)) {
                stray.address ^= 8;
            }
            let run = |engine: &mut Engine, block| {
                let (mut cpu, mut memory, mut events) =
                    (Cpu::new(Isa::Riscv64), memory.clone(), Vec::new());
                cpu.write("sp", &[if seed % 4 == 0 { Word::UNKNOWN } else { Word::known(STACK) }]);
                NAMES
                    .iter()
                    .zip(registers)
                    .for_each(|(name, word)| assert!(cpu.write(name, &[word])));
                engine.run(
                    block,
                    Accesses { loads: &loads, stores: &stores },
                    &mut cpu,
                    &mut memory,
                    &mut events,
                );
                let stack = (0..8).map(|index| memory.read(STACK + 8 * index, 8));
                (
                    NAMES.map(|name| cpu.read(name)),
                    Vec::from_iter(stack.map(|it| (it.varies, it.secret))),
                    events,
                )
            };
            let (before, fresh) = (hot.shortened_runs(), cold.define(code.clone()));
            assert_eq!(run(&mut hot, block), run(&mut cold, fresh), "seed {seed}");
            missed += u32::from(before > 0 && hot.shortened_runs() == before);
        }
        shortened += hot.shortened_runs();
    }
    assert!(shortened > 1000 && missed > 1000, "{shortened} and {missed}");
}

#[test]
fn callers_that_pass_different_taint_each_get_a_shortcut() {
    let code = |words: &[u32]| Code {
        start: GuestAddr(0x1000),
        instructions: words.iter().map(|word| word.to_le_bytes().to_vec()).collect(),
    };
    let (mut engine, mut cpu) = (Engine::new(Isa::Riscv64), Cpu::new(Isa::Riscv64));
    // `jal ra, 0`, and many times `mul a0, a0, a1`.
    let calls = [(); 2].map(|()| engine.define(code(&[0xef])));
    let callee = engine.define(code(&[0x02b5_0533; 200]));
    let mut shortened_in = |runs: usize| {
        let before = engine.shortened_runs();
        for run in 0..runs {
            // The caller changes so seldom that one shortcut for both would often miss.
            let caller = run / 200 % 2;
            let word = [Word::SECRET, Word::VARIES][caller];
            assert!(cpu.write("a0", &[word]) && cpu.write("a1", &[word]));
            for block in [calls[caller], callee] {
                let (memory, events) = (&mut Memory::default(), &mut Vec::new());
                engine.run(block, Accesses::default(), &mut cpu, memory, events);
            }
            assert_eq!(cpu.read("a0"), [word]);
        }
        engine.shortened_runs() - before
    };
    assert!(shortened_in(2000) < 2000);
    assert_eq!(shortened_in(2000), 2000);
}
