//! What a backend implements: one trait for each class of primitives.
//!
//! The caller allocates every result, and has checked everything but the values of indices. No result is empty.
//! Kernels are `unsafe` to call because they trust that each operand's layout lies within its buffer, and that shapes
//! and dtypes suit the primitive as [`Op`] describes.
#![allow(clippy::missing_safety_doc, reason = "all kernels share the contract above")]

use smallvec::SmallVec;

pub use crate::buffer::{Allocation, Buffer, HostBuffer};
use crate::kinds::{Along, Assembly, Elementwise, Reduction, Sort, Write};
use crate::layout::Layout;
use crate::op::Op;
use crate::{DType, Result};

/// Everything that a device can do.
pub trait Backend: Machine + FusedOps + AxisOps + MovingOps + MatrixOps + Send + Sync {}

impl<B: Machine + FusedOps + AxisOps + MovingOps + MatrixOps + Send + Sync> Backend for B {}

/// Which piece of hardware a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hardware {
    /// The host's processor and memory.
    Cpu,
    /// The GPU with this index.
    Gpu(u32),
}

/// The memory that a kernel reads.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// A buffer, and the number of elements to add to the offset of every layout over it.
    Buffer(&'a Buffer, usize),
    /// The memory of the result with this index. Each element must be read before it is overwritten.
    Output(usize),
}

/// Operands and a result whose elements are neighbours in the host's memory.
pub struct Runs {
    /// The first element of each operand that the primitive has.
    pub operands: [*const u8; 3],
    /// The dtype of the last operand.
    pub dtype: DType,
    /// The elements in each operand.
    pub len: usize,
    /// The first element of the result.
    pub out: *mut u8,
}

/// A tensor that a kernel reads.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    /// Its memory.
    pub source: Source<'a>,
    /// Its dtype.
    pub dtype: DType,
    /// Where its elements lie.
    pub layout: &'a Layout,
}

/// The contiguous tensor that a kernel writes.
pub struct Output<'a> {
    /// Its memory.
    pub buffer: &'a mut Buffer,
    /// Its dtype.
    pub dtype: DType,
    /// Its shape.
    pub shape: &'a [usize],
}

/// A device's memory and scheduling.
pub trait Machine {
    /// Which piece of hardware this is.
    fn hardware(&self) -> Hardware;

    /// Room for `len` elements, which must be written before they are read, or `None` if there is no such room.
    fn allocate(&self, dtype: DType, len: usize) -> Option<Buffer>;

    /// Zeroed room in the host's memory, from which this device takes data well, or `None` if there is no such room.
    fn allocate_on_host(&self, dtype: DType, len: usize) -> Option<HostBuffer> {
        Allocation::zeroed(len.checked_mul(dtype.size())?, dtype.size()).map(|room| HostBuffer::aligned(room, 1, drop))
    }

    /// Copies bytes from the host to the start of a buffer that can hold them.
    unsafe fn upload(&self, bytes: &[u8], to: &mut Buffer) -> Result<()>;

    /// Copies bytes to the host, from a position in a buffer that holds them.
    unsafe fn download(&self, from: &Buffer, position: usize, bytes: &mut [u8]) -> Result<()>;

    /// Waits until a [`Buffer::Device`] is written, and returns the fault of any kernel that it stems from.
    fn wait(&self, _buffer: &Buffer) -> Result<()> {
        Ok(())
    }

    /// Calls `task` once for each index below `count`, at the same time if that helps.
    fn side_by_side(&self, count: usize, task: &(dyn Fn(usize) + Sync));
}

/// Elementwise primitives and reductions, alone or fused. Either way they give the same bits.
pub trait FusedOps {
    /// Runs one elementwise primitive.
    unsafe fn elementwise(&self, op: Elementwise, inputs: &[Operand<'_>], out: Output<'_>) -> Result<()>;

    /// Runs one reduction, over at least one element.
    unsafe fn reduce(&self, reduction: Reduction, along: Along, input: Operand<'_>, out: Output<'_>) -> Result<()>;

    /// Runs a small elementwise primitive, or a reduction to one element, with no layout to read. It returns whether
    /// it did, and otherwise one of the methods above is called.
    unsafe fn on_runs(&self, _op: &Op, _runs: &Runs) -> bool {
        false
    }

    /// Prepares a fused kernel, to be run any number of times.
    fn compile(&self, fusion: Fusion) -> Result<Box<dyn Compiled>>;
}

/// A prepared [`Fusion`].
pub trait Compiled: Send + Sync {
    /// Runs it.
    unsafe fn run(&self, inputs: &[Source<'_>], outputs: &mut [Buffer]) -> Result<()>;
}

/// Primitives that work along an axis.
pub trait AxisOps {
    /// Runs `Op::ArgReduce`.
    unsafe fn arg_reduce(&self, reduction: Reduction, input: Operand<'_>, out: Output<'_>) -> Result<()>;

    /// Runs `Op::Scan`.
    unsafe fn scan(&self, reduction: Reduction, along: Along, input: Operand<'_>, out: Output<'_>) -> Result<()>;

    /// Runs `Op::Softmax`.
    unsafe fn softmax(&self, log: bool, input: Operand<'_>, out: Output<'_>) -> Result<()>;

    /// Runs `Op::Sort`.
    unsafe fn sort(&self, sort: &Sort, input: Operand<'_>, out: Output<'_>) -> Result<()>;

    /// Runs `Op::Search`.
    unsafe fn search(&self, right: bool, sorted: Operand<'_>, values: Operand<'_>, out: Output<'_>) -> Result<()>;
}

/// Primitives that move elements. For the writes, `out` already holds the target.
pub trait MovingOps {
    /// Runs `Op::Assemble`.
    unsafe fn assemble(&self, assembly: &Assembly, inputs: &[Operand<'_>], out: Output<'_>) -> Result<()>;

    /// Writes `value` to the places in `out` that a layout of its shape gives.
    unsafe fn write_slice(&self, write: Write, places: &Layout, value: Operand<'_>, out: Output<'_>) -> Result<()>;

    /// Runs `Op::Gather`.
    unsafe fn gather(&self, axis: usize, input: Operand<'_>, indices: &[Operand<'_>], out: Output<'_>) -> Result<()>;

    /// Runs `Op::Scatter`. On a fault it writes nothing.
    unsafe fn scatter(
        &self,
        write: Write,
        axis: usize,
        indices: &[Operand<'_>],
        value: Operand<'_>,
        out: Output<'_>,
    ) -> Result<()>;

    /// Runs `Op::Compress`. A mask with another number of true places than `out` expects is a fault.
    unsafe fn compress(&self, input: Operand<'_>, mask: Operand<'_>, out: Output<'_>) -> Result<()>;

    /// Runs `Op::Nonzero`, with the same fault.
    unsafe fn nonzero(&self, mask: Operand<'_>, out: Output<'_>) -> Result<()>;
}

/// Matrix products.
pub trait MatrixOps {
    /// Runs `Op::MatMul`, with an inner size of at least 1.
    unsafe fn matmul(&self, a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()>;
}

/// Elementwise primitives and reductions that run as one kernel.
///
/// Every stage and local divides into `rows` equal parts, and a stage's part depends only on that same part of
/// earlier stages. So a backend may take a few rows through all the stages, and never hold a whole local.
#[derive(Debug)]
pub struct Fusion {
    /// The stages, in order.
    pub stages: SmallVec<Stage, 1>,
    /// The number of independent parts.
    pub rows: usize,
    /// The dtype and element count of each value that only passes between stages.
    pub locals: Vec<(DType, usize)>,
}

/// One pass over `len` elements in row-major order. The shapes of its loads may differ, but not their counts.
#[derive(Debug)]
pub struct Stage {
    /// The number of elements.
    pub len: usize,
    /// What is done at each. A value is named by the index of its instruction.
    pub instructions: Vec<Instruction>,
    /// The values to keep, and where.
    pub stores: SmallVec<(usize, Place), 2>,
    /// The values to reduce, how, and to where.
    pub reductions: SmallVec<(usize, Reduction, Place), 2>,
    /// The axes of all those reductions.
    pub along: Option<Along>,
}

/// One value of a [`Stage`].
#[derive(Debug, PartialEq)]
pub enum Instruction {
    /// Reads memory.
    Load(Place, DType, Layout),
    /// Computes a value of this dtype from earlier ones.
    Apply(Elementwise, DType, SmallVec<usize, 3>),
}

/// Memory that a [`Fusion`] uses, by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// One of its inputs.
    Input(usize),
    /// One of its outputs.
    Output(usize),
    /// One of its locals.
    Local(usize),
}

/// The index by which `multinomial` makes a kernel fault on weights that the host cannot check.
pub(crate) const BAD_WEIGHTS: i64 = i64::MIN + 0x5eed;

/// The fault of an index that is out of range.
#[cold]
pub fn index_fault(operation: &'static str, index: i64, size: usize) -> crate::Error {
    if index == BAD_WEIGHTS {
        return crate::error!(Argument, "multinomial", "a weight is negative or not finite, or too few are non-zero");
    }
    crate::error!(Index, operation, "index {index} is out of range for an axis of size {size}")
}

/// The error for memory that could not be had.
#[cold]
pub fn out_of_memory(operation: &'static str, dtype: DType, len: usize) -> crate::Error {
    let bytes = len.saturating_mul(dtype.size());
    crate::error!(Size, operation, "cannot allocate {bytes} bytes for {len} {dtype} elements: out of memory")
}
