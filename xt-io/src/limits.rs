//! How much a file may ask for.

use xt_core::{Result, ensure};

use crate::failure::LOAD;

/// What a file may ask of its reader. One that asks for more is refused when it is opened.
///
/// Whatever the limits, no tensor gets more memory than its bytes in the file could fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most bytes in a header, or in an archive's directory: 16 MiB by default.
    pub header_bytes: u64,
    /// The most tensors in a file: 100,000 by default.
    pub tensors: usize,
    /// The most bytes to which an archive's compressed arrays inflate, all together: 16 GiB by default.
    pub inflated_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { header_bytes: 16 << 20, tensors: 100_000, inflated_bytes: 16 << 30 }
    }
}

impl Limits {
    /// Refuses a header of `claimed` bytes that is past the limit, or past the `available` ones.
    pub(crate) fn check_header(&self, claimed: u64, available: u64) -> Result<()> {
        let limit = self.header_bytes;
        ensure!(
            claimed <= available,
            File,
            LOAD,
            "truncated: the header claims {claimed} bytes, and {available} follow"
        );
        ensure!(claimed <= limit, Size, LOAD, "the header has {claimed} bytes, past `Limits::header_bytes` of {limit}");
        Ok(())
    }

    pub(crate) fn check_tensors(&self, count: usize) -> Result<()> {
        ensure!(count <= self.tensors, Size, LOAD, "there are more tensors than `Limits::tensors` of {}", self.tensors);
        Ok(())
    }
}
