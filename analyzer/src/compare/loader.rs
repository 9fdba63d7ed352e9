//! Decoding chunks for the cursors, ahead of need and in parallel. Two chunks a cursor are in
//! memory at most, however long the streams are.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use vestigia_trace::event::Event;

use crate::problem::Problem;
use crate::traces::Traces;

pub type Events = Arc<Vec<Event>>;

pub struct Loader<'a> {
    traces: &'a Traces,
    /// Each chunk that cursors will take next: how many of them, and its events once decoded.
    awaited: FxHashMap<u32, (usize, Option<Events>)>,
    /// Set if a chunk could not be read. Its cursor then ends early, and the walk is void.
    pub failure: Option<Problem>,
}

impl<'a> Loader<'a> {
    pub fn new(traces: &'a Traces) -> Self {
        Self { traces, awaited: FxHashMap::default(), failure: None }
    }

    /// Notes that one more cursor will take `chunk`.
    pub fn expect(&mut self, chunk: u32) {
        self.awaited.entry(chunk).or_default().0 += 1;
    }

    /// Notes that a cursor will not take it after all.
    pub fn release(&mut self, chunk: u32) {
        if let Some((takers, _)) = self.awaited.get_mut(&chunk) {
            *takers -= 1;
            if *takers == 0 {
                self.awaited.remove(&chunk);
            }
        }
    }

    /// The events of an expected chunk.
    pub fn take(&mut self, chunk: u32) -> Option<Events> {
        if self.awaited.get(&chunk)?.1.is_none() {
            let missing = self.awaited.iter().filter(|(_, (_, events))| events.is_none());
            let missing: Vec<u32> = missing.map(|(chunk, _)| *chunk).collect();
            let decoded: Vec<_> =
                missing.par_iter().map(|chunk| self.traces.events(*chunk)).collect();
            for (chunk, events) in missing.into_iter().zip(decoded) {
                match events {
                    Ok(events) => self.awaited.entry(chunk).or_default().1 = Some(Arc::new(events)),
                    Err(problem) => self.failure = Some(problem),
                }
            }
        }
        let events = self.awaited.get(&chunk)?.1.clone();
        self.release(chunk);
        events
    }
}
