//! Builds the operations of one block, in which each value is assigned once.
//!
//! A lifter calls the methods of [`Ir`]. They fold as they go: constants, an operation that was
//! already made, and identities such as `x ^ x`. So a lifter may say each thing in the plainest
//! way, and compute flags that nothing will read.

mod effects;
mod fold;
mod history;
mod inputs;
mod known;
mod op;
mod scalar;
mod schedule;
mod vector;

use rustc_hash::FxHashMap;

pub(crate) use effects::Address;
pub(crate) use op::{Effect, Op};
pub use op::{Flow, Sink};
pub(crate) use schedule::{COPY, Program, SLOTS, Step};

pub(crate) use crate::word::Lane;
use crate::word::Word;

/// How many words of registers there are. The last four are the engine's own.
pub(crate) const REGISTERS: usize = 160;

/// A word of the thread's state. Each lifter numbers its own, from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reg(pub(crate) u16);

/// The 64-bit result of an operation. A *condition* is a value that is zero or one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Value(u32);

impl Value {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const ONE: Self = Self(1);
    pub(crate) const ALL_ONES: Self = Self(2);
}

#[derive(Clone, Copy)]
struct Node {
    op: Op,
    operands: [Value; 3],
    /// What holds of the result whatever the registers and memory hold.
    always: Word,
    instruction: u16,
}

/// A block that is being lifted.
pub(crate) struct Ir {
    nodes: Vec<Node>,
    made: FxHashMap<(Op, [Value; 3]), Value>,
    registers: [Option<Value>; REGISTERS],
    instruction: u16,
    guard: Value,
    flow: Flow,
    next: Value,
    /// For the lifter's own use: what was compared to set the flags, if that was in this block.
    pub(crate) compared: Option<[Value; 2]>,
    /// Whether the processor's random numbers are secret.
    pub(crate) hides_randomness: bool,
}

impl Ir {
    pub(crate) fn new() -> Self {
        let mut ir = Self {
            nodes: Vec::new(),
            made: FxHashMap::default(),
            registers: [None; REGISTERS],
            instruction: 0,
            guard: Value::ONE,
            flow: Flow::Jump,
            next: Value::ZERO,
            compared: None,
            hides_randomness: false,
        };
        for value in [0, 1, !0] {
            ir.constant(value);
        }
        ir
    }

    /// Starts the instruction with this index in its block, which runs on to `following`.
    pub(crate) fn begin(&mut self, instruction: u16, following: u64) {
        self.instruction = instruction;
        self.guard = Value::ONE;
        self.flow = Flow::Jump;
        self.next = self.constant(following);
    }

    pub(crate) fn constant(&mut self, value: u64) -> Value {
        self.intern(Op::Constant(value), [Value::ZERO; 3], Word::known(value))
    }

    /// The value, if it is a constant.
    pub(crate) fn as_constant(&self, value: Value) -> Option<u64> {
        self.node(value).always.exactly()
    }

    pub(crate) fn get(&mut self, register: Reg) -> Value {
        self.get_narrow(register, 64)
    }

    /// Reads a register that the lifter keeps zero above its low `bits`, so masking it is free.
    pub(crate) fn get_narrow(&mut self, register: Reg, bits: u32) -> Value {
        let at_entry = Op::Effect(Effect::Register(register.0));
        let written = self.registers[usize::from(register.0)];
        let always = Word::SECRET.moved(|all| all >> (64 - bits));
        written.unwrap_or_else(|| self.intern(at_entry, [Value::ZERO; 3], always))
    }

    /// Writes the whole register, if the guard holds.
    pub(crate) fn set(&mut self, register: Reg, value: Value) {
        let old = self.get(register);
        self.registers[usize::from(register.0)] = Some(self.select(self.guard, value, old));
    }

    /// Makes the writes, accesses, checks and jumps that follow depend on a condition, until the
    /// next guard or instruction. [`Value::ONE`] lifts it.
    pub(crate) fn guard(&mut self, condition: Value) {
        self.guard = condition;
    }

    /// Has a later `or` or `xor` that would give `value` give `better`, which must equal it.
    pub(crate) fn prefer(&mut self, value: Value, better: Value) {
        if let Node { op: op @ (Op::Or | Op::Xor), operands, .. } = self.node(value) {
            self.made.insert((op, operands), better);
        }
    }

    fn node(&self, value: Value) -> Node {
        self.nodes[value.0 as usize]
    }

    fn push(&mut self, op: Op, operands: [Value; 3], always: Word) -> Value {
        self.nodes.push(Node { op, operands, always, instruction: self.instruction });
        Value(self.nodes.len() as u32 - 1)
    }

    fn intern(&mut self, op: Op, operands: [Value; 3], always: Word) -> Value {
        if let Some(&value) = self.made.get(&(op, operands)) {
            return value;
        }
        let value = self.push(op, operands, always);
        self.made.insert((op, operands), value);
        value
    }

    /// An operation without effects, folded where it can be.
    fn pure<const N: usize>(&mut self, op: Op, given: [Value; N]) -> Value {
        let operands =
            std::array::from_fn(|index| given.get(index).copied().unwrap_or(Value::ZERO));
        let [a, b, c] = operands.map(|operand| self.node(operand).always);
        let always = op.evaluate(&a, &b, &c).unwrap_or(Word::SECRET);
        match always.exactly() {
            Some(value) => self.constant(value),
            None => {
                self.simplify(op, operands).unwrap_or_else(|| self.intern(op, operands, always))
            }
        }
    }
}
