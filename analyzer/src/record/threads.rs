//! The threads that wait on lanes. They mostly sleep, so they are not rayon's.

use std::thread::{self, Builder, ScopedJoinHandle};

use crate::problem::{Context, Problem, Result};

/// Does `work` for the first `lanes` lanes at once; for the first in any case.
pub fn on_each_lane<T: Send>(
    lanes: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let work = &work;
        let spawn = |lane| Builder::new().spawn_scoped(scope, move || work(lane));
        let others: Vec<_> = (1..lanes).map(spawn).collect();
        std::iter::once(work(0)).chain(others.into_iter().map(join)).collect()
    })
}

/// Does two things at once.
pub fn side_by_side<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let second = Builder::new().spawn_scoped(scope, second);
        Ok((first()?, join(second)?))
    })
}

fn join<T>(thread: std::io::Result<ScopedJoinHandle<'_, Result<T>>>) -> Result<T> {
    let thread = thread.context(|| "cannot start a thread")?;
    thread.join().map_err(|_| Problem::new("a recording thread failed", ""))?
}
