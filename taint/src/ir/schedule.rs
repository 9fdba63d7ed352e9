//! Turns a block's values into steps on numbered slots, without those that nothing needs.

use super::{Effect, Flow, Ir, Node, Op, REGISTERS, Value};

/// How many words a thread has: its registers, and then the temporaries of a block.
pub(crate) const SLOTS: usize = 2048;

/// Always holds zero, and so stands for an operand that an operation does not have.
const ZERO_SLOT: u16 = REGISTERS as u16;
/// Takes the results that nothing reads.
const SPARE_SLOT: u16 = ZERO_SLOT + 1;

pub(crate) const COPY: Op = Op::Field { rotation: 0, mask: !0 };

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) op: Op,
    pub(crate) operands: [u16; 3],
    pub(crate) result: u16,
    /// The index of its instruction in the block.
    pub(crate) instruction: u16,
}

#[derive(Debug)]
pub(crate) struct Program {
    pub(crate) steps: Vec<Step>,
    pub(crate) flow: Flow,
    /// The slot that holds the next instruction's address after the last step.
    pub(crate) next: u16,
}

impl Program {
    /// One that only raises a doubt.
    pub(crate) fn unmodelled() -> Self {
        let op = Op::Effect(Effect::Unmodelled);
        let step = Step { op, operands: [ZERO_SLOT; 3], result: SPARE_SLOT, instruction: 0 };
        Self { steps: vec![step], flow: Flow::Jump, next: ZERO_SLOT }
    }
}

/// The last use of a value that is needed after the last step.
const TO_THE_END: usize = usize::MAX;

impl Ir {
    /// The index of the last node that needs each value.
    fn last_uses(&self, kept: impl Iterator<Item = Value>) -> Vec<Option<usize>> {
        let mut last_use = vec![None; self.nodes.len()];
        for value in kept.chain([Value::ZERO]) {
            last_use[value.0 as usize] = Some(TO_THE_END);
        }
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if last_use[index].is_some() || has_effect(node.op) {
                for operand in node.operands {
                    last_use[operand.0 as usize].get_or_insert(index);
                }
            }
        }
        last_use
    }

    /// `None` if it needs more than [`SLOTS`] words at once.
    pub(crate) fn finish(mut self) -> Option<Program> {
        self.merge_fields();
        let writes = self.final_writes();
        let next = self.detached(self.next);
        let last_use = self.last_uses(writes.iter().map(|write| write.1).chain([next]));

        // A register can take its final value as soon as nothing needs its first one.
        let mut first_needed_until = [0; REGISTERS];
        for (node, last) in self.nodes.iter().zip(&last_use) {
            if let (Op::Effect(Effect::Register(register)), Some(last)) = (node.op, last) {
                first_needed_until[usize::from(register)] = *last;
            }
        }
        let mut homes = vec![None; self.nodes.len()];
        for &(register, value) in &writes {
            if first_needed_until[usize::from(register)] <= value.0 as usize {
                homes[value.0 as usize] = Some(register);
            }
        }

        let mut slots = vec![ZERO_SLOT; self.nodes.len()];
        let mut fresh = SPARE_SLOT + 1..SLOTS as u16;
        let mut free = Vec::new();
        let mut steps = Vec::new();
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            if let Op::Effect(Effect::Register(register)) = node.op {
                slots[index] = register;
            } else if last_use[index].is_some() || has_effect(node.op) {
                let operands = node.operands.map(|operand| slots[operand.0 as usize]);
                for (place, (operand, slot)) in node.operands.iter().zip(operands).enumerate() {
                    let is_last = last_use[operand.0 as usize] == Some(index);
                    if is_last && slot > SPARE_SLOT && !operands[..place].contains(&slot) {
                        free.push(slot);
                    }
                }
                slots[index] = match (last_use[index], homes[index]) {
                    (None, _) => SPARE_SLOT,
                    (_, Some(register)) => register,
                    _ => free.pop().or_else(|| fresh.next())?,
                };
                let instruction = node.instruction;
                steps.push(Step { op: node.op, operands, result: slots[index], instruction });
            }
        }
        for (register, value) in writes {
            let slot = slots[value.0 as usize];
            if slot != register {
                let operands = [slot, ZERO_SLOT, ZERO_SLOT];
                steps.push(Step {
                    op: COPY,
                    operands,
                    result: register,
                    instruction: self.instruction,
                });
            }
        }
        Some(Program { steps, flow: self.flow, next: slots[next.0 as usize] })
    }

    /// Makes one step of three where two fields are joined, as in a shuffle or a lane's rotation.
    /// It comes last because folding sees through fields, but not through this.
    fn merge_fields(&mut self) {
        for index in 0..self.nodes.len() {
            let Node { op: Op::Or | Op::Xor, operands: [a, b, _], .. } = self.nodes[index] else {
                continue;
            };
            if let Some(merged) = self.merged(a, b).or_else(|| self.merged(b, a)) {
                (self.nodes[index].op, self.nodes[index].operands) = merged;
            }
        }
    }

    fn merged(&self, field: Value, other: Value) -> Option<(Op, [Value; 3])> {
        let Node { op: Op::Field { rotation, mask }, operands: [source, ..], .. } =
            self.node(field)
        else {
            return None;
        };
        let rest = self.node(other);
        if rest.always.greatest() & mask != 0 {
            return None;
        }
        let (second, other) = match rest.op {
            Op::Field { rotation, mask: kept } if kept == !mask => (rotation, rest.operands[0]),
            _ => (0, other),
        };
        Some((Op::Merge { rotations: [rotation, second], mask }, [source, other, Value::ZERO]))
    }

    /// Each register that changed, and its last value.
    fn final_writes(&mut self) -> Vec<(u16, Value)> {
        let mut writes = Vec::new();
        for (register, value) in (0..).zip(self.registers) {
            let unchanged = Op::Effect(Effect::Register(register));
            if let Some(value) = value.filter(|&value| self.node(value).op != unchanged) {
                writes.push((register, self.detached(value)));
            }
        }
        writes
    }

    /// The value, in a slot that the final writes cannot overwrite before they read it.
    fn detached(&mut self, value: Value) -> Value {
        let node = self.node(value);
        match node.op {
            Op::Effect(Effect::Register(_)) => {
                self.push(COPY, [value, Value::ZERO, Value::ZERO], node.always)
            }
            _ => value,
        }
    }
}

fn has_effect(op: Op) -> bool {
    matches!(op, Op::Effect(effect) if !matches!(effect, Effect::Register(_)))
}
