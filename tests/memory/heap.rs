//! An allocator that counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn counted(start: *mut u8, layout: Layout) -> *mut u8 {
    if !start.is_null() {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
    }
    start
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        counted(unsafe { System.alloc(layout) }, layout)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        counted(unsafe { System.alloc_zeroed(layout) }, layout)
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}

/// The heap, while no other test uses it.
pub struct Heap(());

/// How far above its start a call took the heap, the pool included.
#[derive(Debug)]
pub struct Growth {
    pub peak: usize,
    pub left: usize,
}

/// Runs a test alone, on a thread whose queue and buffers are gone before the next one starts.
pub fn alone(test: impl FnOnce(&Heap) -> xt::Result<()> + Send + 'static) -> xt::Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // Each thread has working memory of its own, so the bounds are for a fixed number.
    // SAFETY: no other test is running, and the harness reads the environment only through `std`, which locks it.
    unsafe { std::env::set_var("XT_THREADS", "2") };
    std::thread::spawn(|| test(&Heap(()))).join().unwrap()
}

impl Heap {
    pub fn live(&self) -> usize {
        LIVE.load(Relaxed)
    }

    /// Calls `f` with an empty pool. Its result is held while the heap is measured.
    pub fn measure<R>(&self, f: impl FnOnce() -> xt::Result<R>) -> xt::Result<Growth> {
        xt::empty_pool();
        let start = self.live();
        PEAK.store(start, Relaxed);
        let _result = f()?;
        Ok(Growth { peak: PEAK.load(Relaxed) - start, left: self.live().saturating_sub(start) })
    }
}
