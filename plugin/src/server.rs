//! The harness at its first mark, forking a process for each job.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use vestigia_trace::channel::{Fault, Job, Lane, Message, Producer, Stage};

use crate::{fail, host, mappings, or_fail, plugin};

static FORKING_FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// Notes that the harness has something, such as a thread or a timer, that a fork would lose.
pub fn forbid_forking() {
    FORKING_FORBIDDEN.store(true, Relaxed);
}

/// Returns in each process that has a job to run.
pub fn await_job() -> (Lane<'static>, Job<'static>) {
    let channel = &plugin().channel;
    let lane = |number| channel.lane(number).unwrap_or_else(|| fail(Fault::Unsupported, 0));
    let Some(files) = files_if_forkable() else {
        channel.reach(Stage::InPlace);
        return (lane(0), next_job(lane(0), 0));
    };
    let signals = host::QuietSignals::new();
    channel.reach(Stage::Forking);
    // One process for each lane. The first lane stays with this one, which the recorder watches.
    let number = (1..channel.settings().lanes as usize).find(|_| or_fail(host::fork()).is_none());
    let lane = lane(number.unwrap_or(0));
    lane.set_server(host::real_pid());
    let job = fork_for_each_job(lane);
    files.into_iter().for_each(|file| or_fail(host::unshare_offset(file)));
    signals.restore();
    (lane, job)
}

fn next_job(lane: Lane<'static>, done: u32) -> Job<'static> {
    lane.await_job(done).unwrap_or_else(|| fail(Fault::Unsupported, 0))
}

fn fork_for_each_job(lane: Lane<'static>) -> Job<'static> {
    let (mut done, mut words) = (0, Vec::with_capacity(2));
    loop {
        let job = next_job(lane, done);
        let Some(child) = or_fail(host::fork()) else { return job };
        lane.set_process(child);
        let status = or_fail(host::wait_for(child, || lane.set_process(0)));
        words.clear();
        Message::ProcessEnded(status).encode(&mut words);
        let mut producer = Producer::new(lane);
        producer.send(&words);
        producer.flush();
        done += 1;
    }
}

/// The open files whose offsets each run needs for itself. `None` if forked runs would share
/// something that one of them could change, or would lack something that this process has.
fn files_if_forkable() -> Option<Vec<RawFd>> {
    let channel = &plugin().channel;
    let shares_memory = || {
        let is_channel =
            |mapping: &mappings::Mapping| mapping.range.start == channel.address() as u64;
        mappings::read()
            .iter()
            .any(|mapping| mapping.is_shared_and_writable && !is_channel(mapping))
    };
    if channel.settings().in_place != 0
        || FORKING_FORBIDDEN.load(Relaxed)
        || host::has_children()
        || shares_memory()
    {
        return None;
    }
    let listing = std::fs::read_dir("/proc/self/fd").ok()?;
    let descriptors: Vec<RawFd> =
        listing.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    let standard_error = host::stat(2).ok().map(|file| (file.st_dev, file.st_ino));
    let mut files = Vec::new();
    for descriptor in descriptors {
        // The listing's own descriptor is closed by now.
        let Ok(file) = host::stat(descriptor) else { continue };
        let is_read_only =
            host::open_flags(descriptor).ok()? & (libc::O_ACCMODE | libc::O_PATH) == libc::O_RDONLY;
        match file.st_mode & libc::S_IFMT {
            libc::S_IFREG | libc::S_IFDIR if is_read_only => files.push(descriptor),
            libc::S_IFCHR => {}
            libc::S_IFIFO if standard_error == Some((file.st_dev, file.st_ino)) => {}
            _ => return None,
        }
    }
    Some(files)
}
