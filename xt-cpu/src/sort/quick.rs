//! Vectorised quicksort of unsigned keys. It sorts only the parts that hold wanted ranks, which makes it a selection too.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smallvec::SmallVec;

use super::steps::Key;
use crate::lane::Lane;
use crate::pool::Scratch;
use crate::simd::{vectorized, with_target};
use crate::threads::{self, Shared};

/// Longer parts are divided before threads take them.
const SHARED_LEN: usize = 32 << 10;

/// The bytes that a thread divides at a time, in its first-level cache, when threads share one part.
const CHUNK_BYTES: usize = 8 << 10;

/// Keys move back and forth between two buffers, and end in the first.
#[derive(Clone)]
pub struct Sorter<K> {
    buffers: [Shared; 2],
    ranks: Range<usize>,
    key: std::marker::PhantomData<K>,
}

/// Keys that are in their final range, but in no order there.
#[derive(Clone)]
struct Part {
    range: Range<usize>,
    buffer: usize,
    /// The divisions left before the pivots count as hostile.
    budget: u32,
}

type Partition<K> = unsafe fn(*const K, *mut K, usize, K) -> usize;

impl<K: Key> Sorter<K> {
    /// Leaves the keys of the wanted ranks at those places in `keys`.
    ///
    /// # Safety
    /// Both buffers must hold `len` keys.
    pub unsafe fn sort(keys: Shared, spare: Shared, len: usize, ranks: Range<usize>) {
        let sorter = Self { buffers: [keys, spare], ranks, key: std::marker::PhantomData };
        let whole = Part { range: 0..len, buffer: 0, budget: 2 * (len | 1).ilog2() + 8 };
        // SAFETY: parts do not overlap.
        unsafe {
            if len > 64 && is_sorted::<K, false>(keys.slice(len)) {
                return;
            }
            if len > 64 && is_sorted::<K, true>(keys.slice(len)) {
                return with_target!(target => vectorized!(target, keys.slice_mut::<K>(len).reverse()));
            }
            if len < 2 * SHARED_LEN || !threads::has_helpers() {
                return sorter.finish(whole);
            }
            let (mut parts, longest) = (vec![whole], SHARED_LEN.max(len / (8 * threads::thread_count())));
            while parts.iter().any(|part| part.range.len() > longest) {
                let next = Mutex::new(Vec::new());
                // Too few parts for the threads are each shared.
                let is_shared = parts.len() < threads::thread_count();
                let partition: Partition<K> = if is_shared { partition_together } else { K::partition };
                threads::split(parts.len(), if is_shared { 0 } else { len }, |shares| {
                    for part in shares.flatten().map(|at| parts[at].clone()) {
                        let halves =
                            if part.range.len() > longest { sorter.step(part, partition) } else { [part].into() };
                        next.lock().expect("nothing panics under this lock").extend(halves);
                    }
                });
                parts = next.into_inner().expect("nothing panics under this lock");
                parts.sort_unstable_by_key(|part| part.range.start);
            }
            threads::split(parts.len(), 8 * len, |shares| {
                shares.flatten().for_each(|at| sorter.finish(parts[at].clone()))
            });
        }
    }

    unsafe fn finish(&self, part: Part) {
        // SAFETY: as the caller's part. The budget bounds the depth.
        unsafe { self.step(part, K::partition).into_iter().for_each(|half| self.finish(half)) }
    }

    /// Sorts a short part, or divides a long one. Returns what is left to do.
    unsafe fn step(&self, Part { range, buffer, budget }: Part, partition: Partition<K>) -> SmallVec<Part, 2> {
        let at = |buffer: usize| self.buffers[buffer].cast::<K>().wrapping_add(range.start);
        let (from, to, len) = (at(buffer), at(1 - buffer), range.len());
        let mut halves = SmallVec::new();
        // SAFETY: both buffers hold the range.
        unsafe {
            if len <= K::few() {
                K::sort_few(from, at(0), len);
                return halves;
            }
            if budget == 0 {
                at(0).copy_from(from, len);
                std::slice::from_raw_parts_mut(at(0), len).sort_unstable();
                return halves;
            }
            let wanted = self.ranks.start.saturating_sub(range.start)..(self.ranks.end - range.start).min(len);
            let pivot = pivot(std::slice::from_raw_parts(from, len), wanted);
            let mut lesser = 0..partition(from, to, len, pivot);
            let mut rest = lesser.end..len;
            if lesser.is_empty() {
                // The pivot is the least key, and its copies need no more sorting.
                rest.start = if pivot == K::HIGHEST { len } else { partition(from, to, len, pivot.plus(K::ONE)) };
                std::slice::from_raw_parts_mut(at(0), rest.start).fill(pivot);
                lesser = 0..0;
            }
            for half in [lesser, rest].map(|half| range.start + half.start..range.start + half.end) {
                if half.start.max(self.ranks.start) < half.end.min(self.ranks.end) {
                    halves.push(Part { range: half, buffer: 1 - buffer, budget: budget - 1 });
                }
            }
        }
        halves
    }
}

/// [`Key::partition`] on all threads.
unsafe fn partition_together<K: Key>(from: *const K, to: *mut K, len: usize, pivot: K) -> usize {
    let (from, to, chunk) = (Shared(from.cast_mut().cast()), Shared(to.cast()), CHUNK_BYTES / size_of::<K>());
    let (low, high) = (AtomicUsize::new(0), AtomicUsize::new(len));
    threads::split(len.div_ceil(chunk), len, |shares| {
        let scratch = Scratch::bounded(CHUNK_BYTES);
        let (from, divided, to) = (from.cast::<K>(), scratch.start.cast::<K>(), to.cast::<K>());
        for start in shares.flatten().map(|at| at * chunk) {
            let count = chunk.min(len - start);
            // SAFETY: the counters give each chunk its own places at the two ends.
            unsafe {
                let below = K::partition(from.add(start), divided, count, pivot);
                let others = count - below;
                to.add(low.fetch_add(below, Relaxed)).copy_from_nonoverlapping(divided, below);
                to.add(high.fetch_sub(others, Relaxed) - others).copy_from_nonoverlapping(divided.add(below), others);
            }
        }
    });
    low.into_inner()
}

fn is_sorted<K: Lane, const REVERSED: bool>(keys: &[K]) -> bool {
    let pairs = keys.chunks(64).zip(keys[1..].chunks(64));
    with_target!(target => vectorized!(target, {
        for (earlier, later) in pairs {
            if earlier.iter().zip(later).fold(false, |strays, (a, b)| strays | if REVERSED { a < b } else { a > b }) {
                return false;
            }
        }
        true
    }))
}

/// A key from a sample: its median, or if all wanted ranks are on one side, one just past them.
fn pivot<K: Key>(keys: &[K], wanted: Range<usize>) -> K {
    let mut sample = [K::ZERO; 32];
    let count = if keys.len() > 2048 { 32 } else { 16 };
    let step = keys.len() / count;
    for (at, key) in sample[..count].iter_mut().enumerate() {
        // The offset varies, so that periodic data does not give one value throughout.
        *key = keys[at * step + (at * 7 % 16) * step / 16];
    }
    // SAFETY: every level's network takes 32 keys.
    unsafe { K::sort_few(sample.as_mut_ptr(), sample.as_mut_ptr(), count) };
    sample[(count / 2).clamp((wanted.start / step).saturating_sub(2).min(count - 2), wanted.end / step + 2)]
}
