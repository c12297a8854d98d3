//! Reusing buffers, since fresh memory costs more to map than most kernels take to fill it.

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use xt_core::backend::{Allocation, Buffer, HostBuffer, out_of_memory};
use xt_core::{DType, Result};

use crate::input::start_of;
use crate::simd::AHEAD;
use crate::threads::Shared;

/// The most bytes that the shared pool keeps for reuse. Each thread keeps up to 8 MiB of small buffers besides.
pub const POOL_BYTE_LIMIT: usize = 1 << 30;

const THREAD_BYTE_LIMIT: usize = 8 << 20;

/// Smaller buffers go to their thread's shelf, which needs no lock.
const SHARED_BYTES: usize = 128 << 10;

const CACHE_LINE: usize = 64;

/// Gets new memory of a size, for elements of a width.
type Allocator = fn(usize, usize) -> Option<Allocation>;

/// Free allocations, by size and element width.
struct Shelf {
    bins: Vec<Vec<Allocation>>,
    bytes: usize,
}

static SHARED: Mutex<Shelf> = Mutex::new(Shelf::EMPTY);

thread_local! {
    static OWN: RefCell<Shelf> = const { RefCell::new(Shelf::EMPTY) };
}

fn shared() -> MutexGuard<'static, Shelf> {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Rounds a size up to one of 32 steps in each doubling, and returns that with its bin.
#[inline]
fn class(bytes: usize, width: usize) -> (usize, usize) {
    let shift = (bytes - 1).ilog2().max(11) - 5;
    let steps = ((bytes - 1) >> shift) + 1;
    (steps << shift, (32 * (shift as usize - 6) + steps) * 4 + width.trailing_zeros() as usize)
}

impl Shelf {
    const EMPTY: Self = Self { bins: Vec::new(), bytes: 0 };

    #[inline]
    fn take(&mut self, bin: usize, size: usize) -> Option<Allocation> {
        let allocation = self.bins.get_mut(bin).and_then(Vec::pop).or_else(|| self.take_larger(bin, size))?;
        self.bytes -= allocation.layout().size();
        Some(allocation)
    }

    /// Serves a size by one of the next few. If none is there, as many bytes are freed of those down to half the size,
    /// since a growing sequence would otherwise leave one of each size behind.
    #[inline(never)]
    fn take_larger(&mut self, bin: usize, size: usize) -> Option<Allocation> {
        if let Some(larger) = self.bins.iter_mut().skip(bin).step_by(4).take(8).find_map(Vec::pop) {
            return Some(larger);
        }
        let goal = self.bytes.saturating_sub(size);
        for smaller in self.bins.iter_mut().take(bin).skip(bin.saturating_sub(4 * 34)).rev() {
            while let Some(freed) = smaller.pop_if(|_| self.bytes > goal) {
                self.bytes -= freed.layout().size();
            }
        }
        None
    }

    #[inline(always)]
    fn put(&mut self, allocation: Allocation, limit: usize) {
        let layout = allocation.layout();
        let (_, bin) = class(layout.size(), layout.align());
        if (self.bytes + layout.size() > limit || self.bins.len() <= bin) && !self.make_room(bin, layout.size(), limit)
        {
            return;
        }
        self.bins[bin].push(allocation);
        self.bytes += layout.size();
    }

    /// Returns whether it could. A full shelf starts afresh, so that sizes no longer in use do not hold it for ever.
    #[cold]
    fn make_room(&mut self, bin: usize, size: usize, limit: usize) -> bool {
        if size <= limit && self.bytes + size > limit {
            *self = Self::EMPTY;
        }
        self.bins.resize_with(self.bins.len().max(bin + 1), Vec::new);
        size <= limit
    }
}

/// Room for elements of `width` bytes, starting on a cache line.
#[inline]
pub fn allocate(bytes: usize, width: usize) -> Option<HostBuffer> {
    allocate_with(|_| {}, bytes, width)
}

/// The same, and calls a function on memory that is new.
#[inline(always)]
fn allocate_with(prepare: impl FnOnce(&Allocation), bytes: usize, width: usize) -> Option<HostBuffer> {
    let (size, bin) = class(padded(bytes)?, width);
    let allocation = pooled(size, bin).or_else(|| fresh(Allocation::new, size, width).inspect(prepare))?;
    Some(HostBuffer::aligned(allocation, CACHE_LINE, release))
}

/// The same, holding zeros.
pub fn allocate_zeroed(bytes: usize, width: usize) -> Option<HostBuffer> {
    let (size, bin) = class(padded(bytes)?, width);
    // SAFETY: no one else has the allocation, and it has that size.
    let reused = pooled(size, bin).inspect(|old| unsafe { old.start().write_bytes(0, old.layout().size()) });
    Some(HostBuffer::aligned(reused.or_else(|| fresh(Allocation::zeroed, size, width))?, CACHE_LINE, release))
}

#[inline]
fn pooled(size: usize, bin: usize) -> Option<Allocation> {
    if size < SHARED_BYTES {
        OWN.try_with(|shelf| shelf.borrow_mut().take(bin, size)).ok().flatten()
    } else {
        shared().take(bin, size)
    }
}

#[inline]
fn padded(bytes: usize) -> Option<usize> {
    (bytes < usize::MAX / 4).then(|| bytes + CACHE_LINE)
}

#[cold]
fn fresh(allocate: Allocator, size: usize, width: usize) -> Option<Allocation> {
    let allocation = allocate(size, width).or_else(|| {
        empty_pool();
        allocate(size, width)
    })?;
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = allocation.start().align_offset(HUGE_PAGE);
        let whole = size.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if whole > 0 {
            // SAFETY: the range lies in the allocation, and this advice changes no contents.
            unsafe { libc::madvise(allocation.start().add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
        }
    }
    Some(allocation)
}

fn release(allocation: Allocation) {
    if allocation.layout().size() < SHARED_BYTES {
        let _ = OWN.try_with(|shelf| shelf.borrow_mut().put(allocation, THREAD_BYTE_LIMIT));
    } else {
        shared().put(allocation, POOL_BYTE_LIMIT);
    }
}

/// Frees the buffers that the shared pool and this thread keep for reuse.
#[doc(alias = "empty_cache")]
pub fn empty_pool() {
    *shared() = Shelf::EMPTY;
    let _ = OWN.try_with(|shelf| shelf.replace(Shelf::EMPTY));
}

/// The bytes that the shared pool and this thread keep for reuse.
pub fn pooled_bytes() -> usize {
    shared().bytes + OWN.with_borrow(|shelf| shelf.bytes)
}

/// A kernel's working memory, which starts on a cache line.
pub struct Scratch {
    pub start: Shared,
    _memory: Buffer,
}

impl Scratch {
    /// Room for a number of elements that grows with the input.
    #[inline]
    pub fn for_elements(operation: &'static str, dtype: DType, len: usize) -> Result<Self> {
        let memory = allocate(len.saturating_mul(dtype.size()), 8);
        memory.map(Self::of).ok_or_else(|| out_of_memory(operation, dtype, len))
    }

    /// Room of a few megabytes at most.
    #[inline]
    pub fn bounded(bytes: usize) -> Self {
        // With few sizes, a few buffers serve all kernels.
        let rounded = (bytes + AHEAD + CACHE_LINE).next_power_of_two().max(16 << 10) - CACHE_LINE;
        let memory = allocate_with(map_pages, rounded, 8).ok_or_else(|| out_of_memory("kernel", DType::UInt8, rounded));
        Self::of(xt_core::or_panic(memory))
    }

    #[inline(always)]
    fn of(memory: HostBuffer) -> Self {
        let mut memory = Buffer::Host(memory);
        Self { start: start_of(&mut memory), _memory: memory }
    }
}

/// Kernels prefetch past what they use, and each prefetch of a page that has never been written takes as long as a walk
/// of the page tables.
fn map_pages(new: &Allocation) {
    // SAFETY: no one else has the allocation, and it has that size.
    unsafe { new.start().write_bytes(1, new.layout().size()) }
}
