//! Finding the memory of operands and results.

use xt_core::DType;
use xt_core::backend::{Buffer, Source};
use xt_core::layout::Layout;

use crate::threads::Shared;

/// A tensor that a kernel reads. Whoever makes one vouches that it is valid until the kernel returns.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// Where the layout's position 0 is.
    pub base: Shared,
    pub dtype: DType,
    pub layout: &'a Layout,
}

impl Input<'_> {
    /// The first element.
    #[inline]
    pub fn first(&self) -> Shared {
        self.base.add(self.layout.offset * self.dtype.size())
    }
}

#[inline]
pub fn start_of(buffer: &mut Buffer) -> Shared {
    Shared(buffer.host_mut().expect("a CPU result is in the host's memory"))
}

/// Where the layouts over a source start.
#[inline]
pub fn base_of(source: Source<'_>, dtype: DType, output: impl FnOnce(usize) -> Shared) -> Shared {
    match source {
        Source::Buffer(buffer, base) => {
            Shared(buffer.host().expect("a CPU operand is in the host's memory").cast_mut()).add(base * dtype.size())
        }
        Source::Output(index) => output(index),
    }
}
