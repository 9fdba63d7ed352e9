//! Writing a trace, front to back.

use std::io::{self, Write};

use twox_hash::XxHash3_128;

use super::{END_MAGIC, MAGIC, Manifest, VERSION};

/// Appends chunks as they come, and the manifest last.
pub struct Writer<W> {
    sink: W,
    checksum: XxHash3_128,
    length: u64,
}

impl<W: Write> Writer<W> {
    /// Starts a trace in the empty `sink`.
    pub fn new(sink: W) -> io::Result<Self> {
        let mut writer = Self { sink, checksum: XxHash3_128::new(), length: 0 };
        writer.append(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(writer)
    }

    /// Appends a compressed chunk, and gives its offset.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        self.sink.write_all(bytes)?;
        self.checksum.write(bytes);
        self.length += bytes.len() as u64;
        Ok(self.length - bytes.len() as u64)
    }

    /// Ends the trace.
    pub fn finish(mut self, manifest: &Manifest) -> io::Result<W> {
        let offset = self.append(&zstd::bulk::compress(&serde_json::to_vec(manifest)?, 1)?)?;
        self.append(&offset.to_le_bytes())?;
        self.sink
            .write_all(&[&self.checksum.finish_128().to_le_bytes()[..], END_MAGIC].concat())?;
        Ok(self.sink)
    }
}
