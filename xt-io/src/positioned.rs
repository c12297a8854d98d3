//! Reading one open file from many threads, each at its own position.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use xt_core::{Result, ensure};

use crate::failure::{LOAD, unreadable};

/// An open file and its length.
pub struct Source {
    file: File,
    pub len: u64,
}

/// A position in a [`Source`].
pub struct Cursor<'a> {
    source: &'a Source,
    position: u64,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a pipe would wait for a writer.
        ensure!(path.metadata().map_err(unreadable)?.is_file(), File, LOAD, "it is not a regular file");
        let file = File::open(path).map_err(unreadable)?;
        Ok(Self { len: file.metadata().map_err(unreadable)?.len(), file })
    }

    pub fn at(&self, position: u64) -> Cursor<'_> {
        Cursor { source: self, position }
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&self.source.file, into, self.position)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&self.source.file, into, self.position)?;
        #[cfg(not(any(unix, windows)))]
        let count = {
            static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
            let (_turn, mut file) = (TURN.lock(), &self.source.file);
            file.seek(SeekFrom::Start(self.position))?;
            file.read(into)?
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.source.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Fills `into`, or says that the file is truncated.
pub fn read_exact(from: &mut dyn Read, into: &mut [u8]) -> Result<()> {
    from.read_exact(into).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => unreadable("truncated: the data ends too soon"),
        _ => unreadable(error),
    })
}

/// Up to `len` bytes, in memory that grows only as they arrive.
pub fn read_up_to(from: &mut dyn Read, len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(len).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}
