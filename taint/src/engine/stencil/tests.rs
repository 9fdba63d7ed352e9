//! A run that fits a stencil gives what it would give if its block ran for the first time.

use fastrand::Rng;
use vestigia_isa::{GuestAddr, Isa};
use vestigia_trace::stream::{Records, Shape, Transfer};

use crate::engine::tests::random_word;
use crate::engine::{Access, Accesses, BlockId, Cpu, Engine, Event, Memory};
use crate::lift::Code;
use crate::word::{Taint, Word};

const DATA: [&str; 6] = ["x0", "x1", "x2", "x3", "v0", "v1"];
const POINTERS: [&str; 3] = ["x4", "x5", "x6"];
/// The pointers stay within this memory, which lies in two pages.
const START: u64 = 0x8000 - 256;
const LENGTH: u64 = 512;
const PAGES: [u64; 2] = [START, START + LENGTH / 2];

/// An access, so far from where its pointer is as the block begins.
struct Reach {
    instruction: usize,
    pointer: usize,
    offset: u64,
    shape: Shape,
    values: [u64; 2],
}

/// AArch64 code that computes on the data, and moves it through the pointers.
fn random_block(rng: &mut Rng) -> (Code, Vec<Reach>) {
    // add, and, orr, eor, mul, udiv, eor of vectors, and fmov each way.
    const OPERATIONS: [(u32, u32); 9] = [
        (0x8b00_0000, 4),
        (0x8a00_0000, 4),
        (0xaa00_0000, 4),
        (0xca00_0000, 4),
        (0x9b00_7c00, 4),
        (0x9ac0_0800, 4),
        (0x6e20_1c00, 2),
        (0x9e66_0000, 2),
        (0x9e67_0000, 2),
    ];
    let (mut instructions, mut reaches, mut advances) = (Vec::new(), Vec::new(), [0; 3]);
    for instruction in 0..20 {
        let word = if rng.bool() {
            let (pointer, offset, size_shift) = (rng.usize(..3), rng.u32(..24), rng.u8(..5));
            let (is_store, advances_after) =
                (rng.bool(), rng.u8(..6) == 0 && advances[pointer] == 0);
            let (shape, values) = (Shape::new(size_shift, is_store), [rng.u64(..), rng.u64(..)]);
            let reached = advances[pointer] + if advances_after { 0 } else { u64::from(offset) };
            reaches.push(Reach { instruction, pointer, offset: reached, shape, values });
            advances[pointer] += if advances_after { u64::from(offset) } else { 0 };
            let form = match size_shift {
                4 => 0x3c80_0000 | rng.u32(..2),
                _ => u32::from(size_shift) << 30 | 0x3800_0000 | rng.u32(..4),
            };
            let base = 4 + pointer as u32;
            form | u32::from(!is_store) << 22
                | offset << 12
                | u32::from(advances_after) << 10
                | base << 5
        } else {
            let (form, registers) = rng.choice(OPERATIONS).unwrap();
            let [to, left, right] = [(); 3].map(|()| rng.u32(..registers));
            form | if form >> 24 == 0x9e { 0 } else { right << 16 } | left << 5 | to
        };
        instructions.push(word.to_le_bytes().to_vec());
    }
    (Code { start: GuestAddr(0x1000), instructions }, reaches)
}

/// What the plugin would send, up to the next block. Now and then it is not what the code does.
fn stream(reaches: &[Reach], pointers: [u64; 3], rng: &mut Rng) -> Vec<u64> {
    let mut words = Vec::new();
    for Reach { instruction, pointer, offset, shape, values } in reaches {
        let (copies, stray) = match rng.u16(..1000) {
            0 => (0, 0),
            1 => (2, 0),
            2 => (1, 8),
            _ => (1, 0),
        };
        for _ in 0..copies {
            words
                .push(Transfer::by(*instruction).at(pointers[*pointer] + offset + stray, *shape).0);
            let bits = 8 << shape.size_shift();
            let count = if shape.is_store() { 0 } else { usize::div_ceil(bits, 64) };
            words.extend(
                values[..count].iter().map(|it| it & u64::MAX >> 64_usize.saturating_sub(bits)),
            );
        }
    }
    words.push(1);
    words
}

#[derive(Clone)]
struct State {
    cpu: Cpu,
    memory: Memory,
}

impl State {
    fn run(&mut self, engine: &mut Engine, block: BlockId, words: &[u64]) -> (Vec<Event>, bool) {
        let access = |it: Transfer, value| Access {
            address: it.address(),
            value,
            instruction: it.instruction(),
            bytes: it.bytes(),
        };
        let (mut loads, mut stores, mut events) = (Vec::new(), Vec::new(), Vec::new());
        Records(words)
            .next_after(|it, value| loads.push(access(it, value)), |it| stores.push(access(it, 0)));
        let accesses = Accesses { loads: &loads, stores: &stores };
        let exit = engine.run(block, accesses, &mut self.cpu, &mut self.memory, &mut events);
        (events, exit.is_steered)
    }

    fn contents(&mut self) -> impl PartialEq + std::fmt::Debug + use<> {
        let shadows = (START..START + LENGTH).step_by(8).map(|at| self.memory.read(at, 8));
        let shadows = Vec::from_iter(shadows.map(|it| (it.varies, it.secret)));
        let pages = PAGES.map(|page| self.memory.has_had_taint(GuestAddr(page), 1));
        (
            Vec::from_iter(DATA.iter().chain(&POINTERS).map(|name| self.cpu.read(name))),
            shadows,
            pages,
        )
    }
}

/// The state in which a run begins, if nothing is unusual.
fn usual_state(rng: &mut Rng) -> State {
    let mut state = State { cpu: Cpu::new(Isa::Aarch64), memory: Memory::default() };
    for name in DATA {
        assert!(state.cpu.write(name, &[random_word(rng), random_word(rng)]));
    }
    // A page without taint is not kept, which is a case of its own.
    for page in PAGES {
        let taint = rng.choice([Taint::Constant, Taint::Varies, Taint::Secret]).unwrap();
        state.memory.set(GuestAddr(page), LENGTH / 2, taint);
    }
    if rng.u8(..8) == 0 {
        state.memory.mark_secret(GuestAddr(START + 16), 40);
    }
    state
}

/// Sets the pointers, and changes one thing in some runs.
fn disturb(state: &mut State, pointers: [u64; 3], rng: &mut Rng) {
    for (name, address) in POINTERS.iter().zip(pointers) {
        assert!(state.cpu.write(name, &[Word::known(address)]));
    }
    let byte = GuestAddr(pointers[rng.usize(..3)] + rng.u64(..40));
    match rng.u8(..40) {
        0 => _ = state.cpu.write(rng.choice(DATA).unwrap(), &[random_word(rng); 2]),
        1 => _ = state.cpu.write(rng.choice(POINTERS).unwrap(), &[random_word(rng)]),
        2 => state.memory.set_secret_bits(byte, rng.u8(..)),
        3 => state.memory.mark_secret(byte, 1),
        4 => state.memory.declassify(byte, 1),
        5 => {
            // The bits that have no value happen to be zero.
            let (which, other) =
                (rng.usize(..3), rng.choice([Word::VARIES, Word::SECRET]).unwrap());
            let word = other.moved(|bits| bits & 0xff & !pointers[which]);
            assert!(state.cpu.write(POINTERS[which], &[Word { value: pointers[which], ..word }]));
        }
        _ => {}
    }
}

#[test]
fn a_stencil_changes_no_result() {
    let (mut fitted, mut refused) = (0, 0);
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (code, mut reaches) = random_block(rng);
        let (mut hot, mut cold) = (Engine::new(Isa::Aarch64), Engine::new(Isa::Aarch64));
        let (block, usual) = (hot.define(code.clone()), usual_state(rng));
        // Two of the pointers may be near one another, or the same, as the stencil is cut.
        let mut homes = [16, 16 + rng.choice([0, 5, 80]).unwrap(), 300].map(|at| START + at);
        let (counts, mut has_fitted) = (rng.bool(), false);
        for _ in 0..400 {
            let mut pointers = homes;
            match rng.u8(..40) {
                0..4 => homes[2] = START + rng.u64(256..LENGTH - 80),
                4..8 => pointers[rng.usize(..3)] = START + rng.u64(..LENGTH - 80),
                8..10 => pointers[rng.usize(..3)] = pointers[rng.usize(..3)] + rng.u64(..16),
                10..12 => pointers = pointers.map(|it| it - 9),
                _ => {}
            }
            if let Some(reach) = reaches.first_mut().filter(|_| counts || rng.u8(..100) == 0) {
                reach.values[0] ^= rng.u64(..);
            }
            let (mut state, words) = (usual.clone(), stream(&reaches, pointers, rng));
            disturb(&mut state, pointers, rng);
            let (mut fresh, mut records) = (state.clone(), Records(&words));
            match hot.stamp(block, &mut records, &mut state.cpu, &mut state.memory) {
                Some((exit, _)) => {
                    let block = cold.define(code.clone());
                    assert_eq!(
                        fresh.run(&mut cold, block, &words),
                        (vec![], exit.is_steered),
                        "seed {seed}"
                    );
                    assert_eq!(
                        (state.contents(), records.0),
                        (fresh.contents(), &[1][..]),
                        "seed {seed}"
                    );
                    (fitted, has_fitted) = (fitted + 1, true);
                }
                None => {
                    assert_eq!(
                        (state.contents(), records.0),
                        (fresh.contents(), &words[..]),
                        "seed {seed}"
                    );
                    state.run(&mut hot, block, &words);
                    refused += u32::from(has_fitted);
                }
            }
        }
    }
    assert!(fitted > 15_000 && refused > 3000, "{fitted} and {refused}");
}

#[test]
fn a_page_where_a_secret_was_stored_and_wiped_has_had_taint() {
    // Eight times `stur x0, [x4]` and `stur xzr, [x4]`.
    let instructions =
        [0xf800_0080_u32, 0xf800_009f].repeat(8).into_iter().map(|it| it.to_le_bytes().into());
    let mut engine = Engine::new(Isa::Aarch64);
    let block =
        engine.define(Code { start: GuestAddr(0x1000), instructions: instructions.collect() });
    let (mut state, mut fitted) =
        (State { cpu: Cpu::new(Isa::Aarch64), memory: Memory::default() }, 0);
    for address in (1..200).map(|page| page << 12) {
        assert!(
            state.cpu.write("x0", &[Word::SECRET])
                && state.cpu.write("x4", &[Word::known(address)])
        );
        let stores = (0..16).map(|it| Transfer::by(it).at(address, Shape::new(3, true)).0);
        let words = Vec::from_iter(stores.chain([1]));
        match engine.stamp(block, &mut Records(&words), &mut state.cpu, &mut state.memory) {
            Some(_) => fitted += 1,
            None => _ = state.run(&mut engine, block, &words),
        }
        assert_eq!(state.memory.taint(GuestAddr(address), 8), Taint::Constant);
        assert!(state.memory.has_had_taint(GuestAddr(address), 8));
    }
    assert!(fitted > 100, "{fitted}");
}
