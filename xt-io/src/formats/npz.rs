//! NumPy's archive: a zip file with one `.npy` member for each name.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use xt_core::{Error, Result, Tensor, ensure, error};
use zip::read::{ArchiveOffset, Config, ZipArchiveMetadata, ZipFileEntry, ZipReadOptions};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy::{Array, Prepared};
use super::{Contents, PYTORCH, Reader};
use crate::atomic::{Sink, reserve};
use crate::elements::Destination;
use crate::failure::{Context, LOAD, SAVE, quoted, unreadable, unwritable};
use crate::names::Named;
use crate::positioned::{Source, read_up_to};
use crate::{Limits, TensorInfo};

/// How an `.npz` file holds its arrays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// As they are.
    #[default]
    Stored,
    /// Deflated.
    #[doc(alias = "savez_compressed")]
    Deflated,
}

const SUFFIX: &str = ".npy";

/// Deflate spends at least two bits on 258 bytes.
const MAX_RATIO: u64 = 1032;

/// The archive's last records lie within this many bytes of its end, even before the longest comment.
const TAIL_BYTES: u64 = 65 << 10;

/// What finding the directory may read besides it.
const SEARCH_BYTES: u64 = 256 << 10;

struct Archive {
    directory: Arc<ZipArchiveMetadata>,
    /// The members that are not folders.
    members: Vec<usize>,
    limits: Limits,
}

fn damaged(cause: impl Display) -> Error {
    unreadable(format!("the zip archive is truncated or corrupt: {cause}"))
}

pub fn open(source: &Source, limits: Limits) -> Result<Contents> {
    let directory = read_directory(source, limits)?;
    let (mut names, mut members, mut packed, mut inflated) = (Vec::new(), Vec::new(), 0_u64, 0_u64);
    for index in 0..directory.len() {
        let entry = directory.entry(index).map_err(damaged)?;
        let name = entry.name().map_err(damaged)?;
        ensure!(name.rsplit('/').next() != Some("data.pkl"), File, LOAD, "{PYTORCH}");
        if entry.is_dir() {
            continue;
        }
        packed = packed.saturating_add(entry.compressed_size());
        if entry.compression() != CompressionMethod::Stored {
            inflated = inflated.saturating_add(entry.size());
        }
        names.push(name.strip_suffix(SUFFIX).unwrap_or(&name).to_owned());
        members.push(index);
    }
    // This also stops members that overlap from multiplying the file's size.
    let (len, limit) = (source.len, limits.inflated_bytes);
    ensure!(packed <= len, File, LOAD, "truncated: the archive's members claim {packed} bytes, and the file has {len}");
    ensure!(inflated <= limit, Size, LOAD, "it inflates to {inflated} bytes, past `Limits::inflated_bytes` of {limit}");
    Ok(Contents { names, metadata: BTreeMap::new(), reader: Box::new(Archive { directory, members, limits }) })
}

fn read_directory(source: &Source, limits: Limits) -> Result<Arc<ZipArchiveMetadata>> {
    check_zip64_claims(source, limits)?;
    let limit = limits.header_bytes;
    let mut reader = Rationed { inner: BufReader::new(source.at(0)), left: limit.saturating_add(SEARCH_BYTES) };
    let found = ZipArchive::with_config(Config { archive_offset: ArchiveOffset::Known(0) }, &mut reader)
        .map(|archive| archive.metadata());
    ensure!(reader.left > 0, Size, LOAD, "the archive's directory is past `Limits::header_bytes` of {limit}");
    let directory = found.map_err(damaged)?;
    ensure!(!directory.has_duplicate_names(), File, LOAD, "two members of the archive have the same name");
    Ok(directory)
}

/// Applies the limits to each Zip64 record that the file's end points to, since `zip` allocates for what one claims.
fn check_zip64_claims(source: &Source, limits: Limits) -> Result<()> {
    let number = |bytes: &[u8], at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().expect("it is long enough"));
    let tail = read_up_to(&mut source.at(source.len.saturating_sub(TAIL_BYTES)), TAIL_BYTES)?;
    // A locator of 20 bytes, which holds the record's position, comes just before the archive's last record.
    for locator in tail.windows(24).filter(|bytes| bytes.starts_with(b"PK\x06\x07") && bytes.ends_with(b"PK\x05\x06")) {
        let record = read_up_to(&mut source.at(number(locator, 8).min(source.len)), 48)?;
        if record.len() == 48 && record.starts_with(b"PK\x06\x06") {
            limits.check_tensors(number(&record, 24).max(number(&record, 32)).try_into().unwrap_or(usize::MAX))?;
            limits.check_header(number(&record, 4).max(number(&record, 40)), source.len)?;
        }
    }
    Ok(())
}

/// A reader that ends after some bytes, wherever in the file they were.
struct Rationed<R> {
    inner: R,
    left: u64,
}

impl<R: Read> Read for Rationed<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.inner.by_ref().take(self.left).read(into).inspect(|&count| self.left -= count as u64)
    }
}

impl<R: Seek> Seek for Rationed<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.inner.stream_position()
    }
}

/// The size of a member, if its bytes in the file can amount to that.
fn credible_size(entry: &ZipFileEntry<'_>) -> Result<u64> {
    let (size, packed) = (entry.size(), entry.compressed_size());
    let most = match entry.compression() {
        CompressionMethod::Stored => packed,
        CompressionMethod::Deflated => packed.saturating_mul(MAX_RATIO),
        other => return Err(error!(File, LOAD, "its compression method is {other}; NumPy only stores and deflates")),
    };
    ensure!(!entry.encrypted(), File, LOAD, "it is encrypted");
    ensure!(size <= most, File, LOAD, "truncated: it claims {size} bytes, which its {packed} in the file cannot hold");
    Ok(size)
}

impl Archive {
    /// Calls `f` with a member's header and the stream that follows it.
    fn with_member<T>(
        &self,
        source: &Source,
        at: usize,
        f: impl FnOnce(Array, &mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let entry = self.directory.entry(self.members[at]).map_err(damaged)?;
        let (size, mut file) = (credible_size(&entry)?, BufReader::new(source.at(0)));
        let mut stream = entry.with_reader(&mut file, ZipReadOptions::new()).map_err(damaged)?;
        f(Array::begin(&mut stream, size, self.limits)?, &mut stream)
    }
}

impl Reader for Archive {
    fn info(&self, source: &Source, index: usize) -> Result<TensorInfo> {
        self.with_member(source, index, |array, _| Ok(array.encoding.info))
    }

    fn read(&self, source: &Source, index: usize, into: Destination) -> Result<Tensor> {
        self.with_member(source, index, |array, stream| {
            let tensor = array.encoding.read_from(stream, into)?;
            // The checksum is compared when a read finds the member's end.
            ensure!(read_up_to(stream, 1)?.is_empty(), File, LOAD, "it is corrupt: more bytes follow its elements");
            Ok(tensor)
        })
    }
}

/// Refuses a name that NumPy would read as another, or that would lead `unzip` out of its folder.
fn check_name(name: &str, all: &BTreeSet<&str>) -> Result<()> {
    let fault = if name.len() + SUFFIX.len() > u16::MAX.into() {
        "is too long for a zip archive".into()
    } else if name.contains(['\0', '\\']) {
        "has a NUL or a backslash, which zip tools do not keep".into()
    } else if matches!(name.as_bytes(), [b'/', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', b'/', ..])
        || name.split('/').rev().skip(1).any(|folder| folder == "..")
    {
        "would be a path outside the folder in which the archive is unpacked".into()
    } else if let Some(other) = name.strip_suffix(SUFFIX).filter(|other| all.contains(other)) {
        format!("is one that NumPy confuses with {}", quoted(other))
    } else {
        return Ok(());
    };
    Err(error!(Argument, SAVE, "the name {fault}; rename it, or use .safetensors"))
}

pub fn write(tensors: &[Named<'_>], compression: Compression, sink: &mut Sink<'_>) -> Result<()> {
    let names = tensors.iter().map(|(name, _)| name.as_str()).collect();
    let prepare = |(name, tensor): &Named<'_>| {
        check_name(name, &names).and_then(|()| Prepared::new(tensor)).in_tensor(SAVE, name)
    };
    let arrays = tensors.iter().map(prepare).collect::<Result<Vec<_>>>()?;
    let method = match compression {
        Compression::Stored => {
            reserve(sink, arrays.iter().map(Prepared::byte_count).fold(0, u64::saturating_add))?;
            CompressionMethod::Stored
        }
        Compression::Deflated => CompressionMethod::Deflated,
    };
    let failure = Cell::new(None);
    let mut archive = ZipWriter::new(Quiet { sink, position: 0, end: 0, failure: &failure, has_failed: false });
    let check = |result: Result<()>| failure.take().map_or(result, |error| Err(unwritable(error)));
    for ((name, _), array) in tensors.iter().zip(arrays) {
        // Deflate can grow a member, so Zip64 starts well below 4 GiB.
        let options = SimpleFileOptions::DEFAULT.compression_method(method).large_file(array.byte_count() >= 1 << 31);
        let started = archive.start_file(format!("{name}{SUFFIX}"), options).map_err(unwritable);
        check(started.and_then(|()| array.write(&mut archive))).in_tensor(SAVE, name)?;
    }
    check(archive.finish().map(drop).map_err(unwritable))
}

/// A sink that sets its first error aside and then only counts bytes. A `ZipWriter` that is dropped after an error
/// tries to finish, and prints to standard error if it cannot.
struct Quiet<'a, W> {
    sink: W,
    position: u64,
    end: u64,
    failure: &'a Cell<Option<io::Error>>,
    has_failed: bool,
}

impl<W> Quiet<'_, W> {
    fn attempt<T>(&mut self, action: impl FnOnce(&mut W) -> io::Result<T>) {
        if !self.has_failed
            && let Err(error) = action(&mut self.sink)
        {
            self.has_failed = true;
            self.failure.set(Some(error));
        }
    }
}

impl<W: Write> Write for Quiet<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|sink| sink.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for Quiet<'_, W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
        };
        if position != self.position {
            self.attempt(|sink| sink.seek(SeekFrom::Start(position)));
            self.position = position;
        }
        Ok(position)
    }
}
