//! The taint engine on arbitrary code, registers and accesses: lifted, replayed until it takes
//! shortcuts and stencils, and inquired into.
#![no_main]

use vestigia_fuzz::{Bytes, isa};
use vestigia_isa::{GuestAddr, Isa};
use vestigia_taint::{
    Abi, Access, Accesses, BlockId, Code, Cpu, Engine, Inquiry, Memory, Sink, Taint, Uncovered,
    Watch, Word,
};
use vestigia_trace::stream::{Records, Shape, Transfer};

const RUNS: usize = 20;
/// Enough for a stencil to be cut, and used.
const HOT_RUNS: usize = 100;

fn instruction(isa: Isa, bytes: &mut Bytes<'_>) -> Vec<u8> {
    let length = match (isa, bytes.byte()) {
        (Isa::X86_64 | Isa::I386, any) | (_, any @ 250..) => any % 16,
        (Isa::Aarch64, _) | (_, 100..) => 4,
        _ => 2,
    };
    (0..length).map(|_| bytes.byte()).collect()
}

fn access(bytes: &mut Bytes<'_>) -> Access {
    let (shape, address) = (bytes.byte(), 4000 + u64::from(bytes.byte()));
    Access {
        address,
        value: address,
        instruction: (shape >> 2 & 7).into(),
        bytes: 1 << (shape & 3),
    }
}

fn word(bytes: &mut Bytes<'_>) -> Word {
    match bytes.byte() {
        0 => Word::SECRET,
        1 => Word::VARIES,
        2 => Word::UNKNOWN,
        3 => Word::known(bytes.word()),
        small @ ..128 => Word::known(small.into()),
        low => Word::known(3900 + u64::from(low)),
    }
}

/// Runs the block with the accesses that its code would make, and holds each stencil to a plain run.
fn run_hot(engine: &mut Engine, block: BlockId, cpu: &Cpu, memory: &mut Memory, isa: Isa) {
    let (mut loads, mut stores, mut words) = (Vec::new(), Vec::new(), Vec::new());
    let rehearsed = engine.rehearse(block, &mut cpu.clone(), Accesses::default(), &mut |planned| {
        let (Access { address, instruction, bytes, .. }, is_store) =
            (planned.access, planned.stored.is_some());
        if !planned.hidden && bytes.is_power_of_two() {
            let shape = Shape::new(bytes.ilog2() as u8, is_store);
            let transfer = Transfer::by(instruction.into()).at(address, shape);
            let access = Access { address: transfer.address(), value: 96, instruction, bytes };
            if is_store { &mut stores } else { &mut loads }.push(access);
            words.extend(&[transfer.0, access.value][..2 - usize::from(is_store)]);
        }
        96
    });
    words.push(0);
    let accesses = Accesses { loads: &loads, stores: &stores };
    let contents = |cpu: &mut Cpu, memory: &mut Memory| {
        let bytes = stores.iter().flat_map(|it| it.address..it.address + u64::from(it.bytes));
        let taint = |at| {
            (
                [Taint::Varies, Taint::Secret].map(|least| memory.bits(GuestAddr(at), least)),
                memory.has_had_taint(GuestAddr(at), 1),
            )
        };
        (
            Vec::from_iter(Abi::of(isa).registers.iter().map(|name| cpu.read(name))),
            Vec::from_iter(bytes.map(taint)),
        )
    };
    let mut plain = cpu.clone();
    for run in 1..=rehearsed.map_or(0, |_| HOT_RUNS) {
        plain.clone_from(cpu);
        if run < HOT_RUNS {
            if engine.stamp(block, &mut Records(&words), &mut plain, memory).is_none() {
                engine.run(block, accesses, &mut plain, memory, &mut Vec::new());
            }
            continue;
        }
        let (mut stamped, mut copy, mut events) = (plain.clone(), memory.clone(), Vec::new());
        if let Some((exit, _)) = engine.stamp(block, &mut Records(&words), &mut stamped, &mut copy)
        {
            let is_steered =
                engine.run(block, accesses, &mut plain, memory, &mut events).is_steered;
            assert_eq!((events, is_steered), (Vec::new(), exit.is_steered));
            assert_eq!(contents(&mut stamped, &mut copy), contents(&mut plain, memory));
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = &mut Bytes(input);
    let (isa, options) = (isa(bytes.byte()), bytes.byte());
    let has = |bit: u8| options >> bit & 1 == 1;
    let uncovered = Uncovered { counts_moves: has(0), counts_flags: has(1) };
    let contract = has(2).then(|| Box::new(move |_: &[u8], _| Some(uncovered)) as _);
    let mut engine = Engine::watching(isa, Watch { contract, storage: has(3), randomness: has(4) });
    engine.notes_handlers = has(5);
    let instructions = (0..=bytes.byte() % 8).map(|_| instruction(isa, bytes)).collect();
    let block = engine.define(Code { start: GuestAddr(0x10000), instructions });

    let (mut cpu, mut memory, marked) = (Cpu::new(isa), Memory::default(), (GuestAddr(4064), 64));
    if has(6) {
        let inquiry = engine.inquiry.insert(Inquiry::new(1));
        inquiry.mark_secret(&mut memory, marked, 0, Some(0));
        (0..8).for_each(|instruction| inquiry.ask((block, instruction, Sink::Branch), 0));
    } else {
        memory.mark_secret(marked.0, marked.1);
    }
    let [loads, stores] =
        [(); 2].map(|()| Vec::from_iter((0..bytes.byte() % 8).map(|_| access(bytes))));
    for name in Abi::of(isa).registers {
        cpu.write(name, &[word(bytes); 4]);
    }
    if has(7) {
        return run_hot(&mut engine, block, &cpu, &mut memory, isa);
    }
    for _ in 0..RUNS {
        let accesses = Accesses { loads: &loads, stores: &stores };
        engine.run(block, accesses, &mut cpu, &mut memory, &mut Vec::new());
    }
});
