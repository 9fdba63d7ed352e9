//! Writing a trace, front to back.

use std::io::{self, Write};

use twox_hash::XxHash3_128;

use super::{
    END_MAGIC, MAGIC, MAX_FILE_BYTES, MAX_MANIFEST_BYTES, Manifest, TRAILER_BYTES, TraceError,
    VERSION,
};

/// Appends chunks as they come, and the manifest last. Past a limit, the error that it gives
/// holds [`TraceError::TooLarge`].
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
        if self.length + bytes.len() as u64 + TRAILER_BYTES > MAX_FILE_BYTES {
            return Err(io::Error::other(TraceError::TooLarge));
        }
        self.sink.write_all(bytes)?;
        self.checksum.write(bytes);
        self.length += bytes.len() as u64;
        Ok(self.length - bytes.len() as u64)
    }

    /// Ends the trace.
    pub fn finish(mut self, manifest: &Manifest) -> io::Result<W> {
        let json = serde_json::to_vec(manifest)?;
        if json.len() as u64 > MAX_MANIFEST_BYTES {
            return Err(io::Error::other(TraceError::TooLarge));
        }
        let offset = self.append(&zstd::bulk::compress(&json, 1)?)?;
        self.append(&offset.to_le_bytes())?;
        self.sink
            .write_all(&[&self.checksum.finish_128().to_le_bytes()[..], END_MAGIC].concat())?;
        Ok(self.sink)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_that_the_reader_would_refuse() {
        let mut writer = Writer::new(io::sink()).unwrap();
        writer.length = MAX_FILE_BYTES - TRAILER_BYTES - 1;
        writer.append(b"x").unwrap();
        assert!(matches!(writer.append(b"x").unwrap_err().downcast(), Ok(TraceError::TooLarge)));
    }
}
