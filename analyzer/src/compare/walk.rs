//! Walking all the runs in step, as a GPU runs its threads.
//!
//! A group of runs moves one node at a time. Where their successors differ, the group splits.
//! Each part is compared within itself until it reaches the branch's join, and there the whole
//! group goes on. A split makes smaller groups, so the pending work never outgrows the runs.

use vestigia_trace::event::{Event, Kind};
use vestigia_trace::file::Run;

use super::Comparer;
use super::code::InstructionId;
use super::cursor::{Cursor, ENDED};
use super::differences::{Difference, Differences, MAX_STACKS, footprint};
use super::heap::Heap;
use super::loader::Loader;
use super::routines::Routine;
use super::stack::CallStack;
use crate::findings::Class;
use crate::isa::{Effect, Isa};
use crate::problem::Result;

/// Where a group waits for the others: at a node, or once it has returned from the depth.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Join {
    node: Option<u32>,
    depth: i64,
}

impl Join {
    const END: Self = Self { node: None, depth: i64::MIN + 1 };

    #[inline]
    fn is_reached_by(self, cursor: &Cursor<'_>) -> bool {
        cursor.depth() < self.depth
            || cursor.depth() == self.depth && Some(cursor.node) == self.node
    }
}

struct Group {
    /// Positions of cursors, ascending.
    members: Vec<usize>,
    join: Join,
}

pub struct Walk<'a> {
    comparer: &'a Comparer,
    loader: Loader<'a>,
    cursors: Vec<Cursor<'a>>,
    /// The position in the comparison of each cursor's stream.
    positions: Vec<usize>,
    pending: Vec<Group>,
    heap: Heap,
    found: Differences,
    addresses: Vec<u64>,
}

impl<'a> Walk<'a> {
    /// `runs` have distinct streams. Each comes with its position in the comparison.
    pub fn new(comparer: &'a Comparer, runs: &[(usize, &Run)]) -> Self {
        let (traces, mut loader) = (&comparer.traces, Loader::new(&comparer.traces));
        runs.iter()
            .filter_map(|(_, run)| traces.stream(run.stream).first())
            .for_each(|chunk| loader.expect(*chunk));
        let start = |(position, run): &(usize, &Run)| {
            let mut cursor = Cursor::new(traces.stream(run.stream), &comparer.code, &mut loader)?;
            cursor.after_public = run.early_publics > 0;
            Some((*position, cursor, run.secret_address))
        };
        let (positions, cursors, keys): (Vec<_>, Vec<_>, Vec<_>) =
            runs.iter().filter_map(start).collect();
        let mut heap = Heap::new(cursors.len(), if traces.isa == Isa::Arm { 4 } else { 8 });
        // Making a key from drawn bytes, before the region, may already have moved the heap.
        if keys.windows(2).any(|pair| pair[0] != pair[1]) {
            heap.learn(&(0..keys.len()).collect::<Vec<_>>(), &keys);
        }
        let pending = vec![Group { members: (0..cursors.len()).collect(), join: Join::END }];
        Self {
            comparer,
            loader,
            cursors,
            positions,
            pending,
            heap,
            found: Differences::default(),
            addresses: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Differences> {
        if self.cursors.windows(2).any(|pair| pair[0].node != pair[1].node) {
            self.found.starts =
                self.cursors.iter().map(|cursor| cursor.instructions()[0]).collect();
        }
        while let Some(Group { mut members, join }) = self.pending.pop() {
            members.retain(|member| !join.is_reached_by(&self.cursors[*member]));
            let place =
                |member: &usize| (self.cursors[*member].depth(), self.cursors[*member].node);
            if members.windows(2).all(|pair| place(&pair[0]) == place(&pair[1])) {
                self.walk(members, join)?;
            } else {
                members.sort_by_key(place);
                let parts = members
                    .chunk_by(|a, b| place(a) == place(b))
                    .map(|part| Group { members: part.to_vec(), join });
                let mut parts: Vec<Group> = parts.collect();
                // The part with the earliest secrets goes first, and so gives the witnesses.
                parts.sort_by_key(|part| std::cmp::Reverse(part.members[0]));
                self.pending.append(&mut parts);
            }
        }
        self.loader.failure.map_or(Ok(self.found), Err)
    }

    /// Moves a group whose members are at one node, until it splits or reaches its join.
    fn walk(&mut self, members: Vec<usize>, join: Join) -> Result<()> {
        let code = &self.comparer.code;
        let Some((&leader, followers)) = members.split_first() else { return Ok(()) };
        if followers.is_empty() {
            let cursor = &mut self.cursors[leader];
            if join == Join::END {
                cursor.close(&mut self.loader);
            }
            while !join.is_reached_by(cursor) {
                cursor.advance(code, &mut self.loader);
            }
            return Ok(());
        }
        while !join.is_reached_by(&self.cursors[leader]) {
            if self.cursors[leader].chunk_begun().is_some()
                && self.skip_shared_chunk(&members, join)
            {
                continue;
            }
            if self.cursors[leader].left_allocator {
                self.heap.learn_from_call(&members, &self.cursors);
            }
            let events = self.cursors[leader].events();
            if followers.iter().any(|member| self.cursors[*member].events() != events) {
                self.compare_events(&members);
            }

            let cursor = &self.cursors[leader];
            let (branch, depth, instructions) =
                (cursor.node, cursor.depth(), cursor.instructions());
            let before = Before::of(cursor);
            self.cursors[leader].advance(code, &mut self.loader);
            let (mut other, mut in_step) = (None, true);
            let next = (self.cursors[leader].node, self.cursors[leader].depth());
            for &member in followers {
                let cursor = &mut self.cursors[member];
                cursor.advance(code, &mut self.loader);
                in_step &= (cursor.node, cursor.depth()) == next;
                other = other.or((cursor.node != next.0).then_some(member));
            }
            if in_step {
                continue;
            }
            let mut inner = join;
            if let (Some(other), Some(last)) = (other, instructions.last()) {
                self.report_branch(&members, *last, other, before);
                inner = Join { node: self.comparer.joins()?.after(branch), depth };
            }
            if inner != join {
                self.pending.push(Group { members: members.clone(), join });
            }
            self.pending.push(Group { members, join: inner });
            break;
        }
        Ok(())
    }

    /// If all the members are starting one chunk with one stack, nothing in it can differ: the
    /// leader walks it alone. Gives whether they moved.
    fn skip_shared_chunk(&mut self, members: &[usize], join: Join) -> bool {
        let position = |member: &usize| {
            (self.cursors[*member].chunk_begun(), self.cursors[*member].stack().context())
        };
        if members.windows(2).any(|pair| position(&pair[0]) != position(&pair[1])) {
            return false;
        }
        let (through_leader, later) = self.cursors.split_at_mut(members[0] + 1);
        let Some(leader) = through_leader.last_mut().filter(|leader| !leader.is_at_chunk_end())
        else {
            return false;
        };
        let was_after_public = std::mem::take(&mut leader.after_public);
        while !leader.is_at_chunk_end() && !join.is_reached_by(leader) {
            leader.advance(&self.comparer.code, &mut self.loader);
        }
        members[1..].iter().for_each(|member| {
            later[member - members[0] - 1].catch_up(leader, leader.after_public)
        });
        leader.after_public |= was_after_public;
        true
    }

    /// Finds the instructions of the current node whose events differ.
    fn compare_events(&mut self, members: &[usize]) {
        let leader = &self.cursors[members[0]];
        // Each differing instruction and class: the first member that shows it, and at which event.
        let mut differing: Vec<((usize, Class), usize, usize)> = Vec::new();
        for &member in &members[1..] {
            let mut note = |position: usize, event: Event, rank: usize| {
                let key = (position, class_of(event));
                if !differing.iter().any(|(known, ..)| *known == key) {
                    differing.push((key, member, rank));
                }
            };
            each_difference(leader, &self.cursors[member], &mut note);
        }
        differing.sort_unstable();
        let instructions = leader.instructions();
        for ((position, class), other, rank) in differing {
            self.report_event(members, instructions[position], (position, rank), class, other);
        }
    }

    fn report_event(
        &mut self,
        members: &[usize],
        at: InstructionId,
        (position, rank): (usize, usize),
        class: Class,
        other: usize,
    ) {
        let leader = &self.cursors[members[0]];
        let before = Before::of(leader);
        let routine = before.routine.map(|call| call.routine);
        let divides =
            || self.comparer.code.instruction(at).decoded.effect == Some(Effect::Division);
        if class == Class::Division
            && !matches!(routine, Some(Routine::Division { .. }))
            && !divides()
        {
            return;
        }
        let mut access_bytes = None;
        let is_new = !self
            .found
            .sites
            .get(&(at, class))
            .is_some_and(|site| site.before_public || leader.after_public);
        if class == Class::Address
            && (is_new || self.heap.has_moved() || routine == Some(Routine::Allocator))
        {
            let access = |member: &usize| {
                let cursor = &self.cursors[*member];
                cursor
                    .events()
                    .iter()
                    .filter(|event| cursor.position_of(**event) == position)
                    .nth(rank)
                    .copied()
            };
            self.addresses.clear();
            self.addresses.extend(members.iter().filter_map(access).map(Event::address));
            access_bytes = access(&members[0]).or(access(&other)).map(Event::access_bytes);
            if self.addresses.len() == members.len() {
                let is_moved =
                    self.heap.explains(members, &self.addresses, access_bytes.unwrap_or(1));
                if routine == Some(Routine::Allocator) && !is_moved {
                    self.heap.learn(members, &self.addresses);
                } else if is_moved {
                    return;
                }
            }
        }
        self.report(members, (at, class), other, before, None, access_bytes);
    }

    /// The cursors have already taken the branch at `at`.
    fn report_branch(
        &mut self,
        members: &[usize],
        at: InstructionId,
        other: usize,
        before: Before,
    ) {
        // A call has a frame by now, and a return has lost its own.
        let level =
            members.iter().find(|member| self.cursors[**member].stack().depth >= before.depth);
        self.report(members, (at, Class::Control), other, before, level.copied(), None);
    }

    /// Records a difference between the leader and `other`. `stack_of` is the member whose stack
    /// to take, if not the leader.
    fn report(
        &mut self,
        members: &[usize],
        mut key: (InstructionId, Class),
        other: usize,
        before: Before,
        stack_of: Option<usize>,
        access_bytes: Option<u32>,
    ) {
        let mut depth = before.depth;
        if let Some(call) = before.routine {
            if call.reported {
                return;
            }
            members.iter().for_each(|member| self.cursors[*member].note_routine_reported());
            if let (Routine::Division { .. }, Some(caller)) = (call.routine, call.call) {
                (key, depth) =
                    ((caller, Class::Division), call.depth - i64::from(!call.is_tail_call));
            }
        }
        let before_public = !before.after_public && !self.cursors[other].after_public;
        let witness = [self.positions[members[0]], self.positions[other]];
        let footprint = || {
            access_bytes
                .filter(|_| key.1 == Class::Address)
                .map(|bytes| footprint(bytes, &self.addresses))
        };
        let site = self.found.sites.entry(key).or_insert_with(|| Difference {
            count: 0,
            witness,
            before_public,
            stacks: Vec::new(),
            has_more_stacks: false,
            footprint: footprint(),
        });
        site.count += 1;
        if before_public && !site.before_public {
            (site.witness, site.before_public, site.footprint) = (witness, true, footprint());
        }
        add_stack(
            site,
            before.context,
            self.cursors[stack_of.unwrap_or(members[0])].stack(),
            depth,
        );
    }
}

/// What a report needs of the leader, from before it moved on.
#[derive(Clone, Copy)]
struct Before {
    depth: i64,
    context: u64,
    after_public: bool,
    routine: Option<super::cursor::RoutineCall>,
}

impl Before {
    #[inline]
    fn of(cursor: &Cursor<'_>) -> Self {
        debug_assert_ne!(cursor.node, ENDED);
        Self {
            depth: cursor.depth(),
            context: cursor.stack().context(),
            after_public: cursor.after_public,
            routine: cursor.routine(),
        }
    }
}

/// Adds the part of `stack` up to `depth` to a site's stacks.
fn add_stack(site: &mut Difference, context: u64, stack: &CallStack, depth: i64) {
    if site.stacks.iter().any(|(known, _)| *known == context) {
        return;
    }
    if site.stacks.len() == MAX_STACKS {
        site.has_more_stacks = true;
    } else {
        site.stacks.push((context, stack.callers((stack.depth - depth).max(0) as usize).collect()));
    }
}

fn class_of(event: Event) -> Class {
    match event.kind() {
        Some(Kind::Operands) => Class::Division,
        Some(Kind::Syscall | Kind::Mark) => Class::Syscall,
        _ => Class::Address,
    }
}

/// Calls `note` for each event of two cursors at one node that differs, or that only one has:
/// with its instruction's position, the event, and its rank among that instruction's events.
fn each_difference(
    ours: &Cursor<'_>,
    theirs: &Cursor<'_>,
    note: &mut impl FnMut(usize, Event, usize),
) {
    if ours.events() == theirs.events() && ours.piece().start == theirs.piece().start {
        return;
    }
    let (mut left, mut right) = (ours.events(), theirs.events());
    let (mut current, mut rank) = (usize::MAX, 0);
    loop {
        let position = |cursor: &Cursor<'_>, events: &[Event]| {
            events.first().map_or(usize::MAX, |event| cursor.position_of(*event))
        };
        let (at_left, at_right) = (position(ours, left), position(theirs, right));
        let at = at_left.min(at_right);
        rank = if at == current { rank + 1 } else { 0 };
        current = at;
        let a = if at_left == at { left.split_off_first() } else { None };
        let b = if at_right == at { right.split_off_first() } else { None };
        match (a, b) {
            (Some(a), Some(b)) if a.without_index() == b.without_index() => {}
            (Some(event), _) | (_, Some(event)) => note(at, *event, rank),
            (None, None) => return,
        }
    }
}
