//! The one parallel loop.
//!
//! The caller works too, and can finish alone: it never runs anyone else's task, and waits only for parts that a
//! helper has begun. So a kernel may be called under any lock, from any thread pool. Helpers watch for the next loop
//! for a moment before they sleep, since waking one takes longer than many whole kernels.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

/// The least work, in additions of one element, that is worth being a part of its own.
pub const TASK_COST: usize = 16 << 10;

/// Smaller loops wake helpers only when they come in quick succession.
const WAKE_COST: usize = 512 << 10;

const PARTS_PER_THREAD: usize = 8;
const WATCH: Duration = Duration::from_micros(150);

/// An address that threads share. Kernels divide what lies there among them.
#[derive(Clone, Copy, PartialEq)]
pub struct Shared(pub *mut u8);

// SAFETY: an address alone permits nothing; each use has its own reason.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    #[inline(always)]
    pub fn add(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    #[inline(always)]
    pub fn offset(self, bytes: isize) -> Self {
        Self(self.0.wrapping_offset(bytes))
    }

    #[inline(always)]
    pub fn cast<T>(self) -> *mut T {
        self.0.cast()
    }

    /// # Safety
    /// There must be `len` valid elements here, which no one writes meanwhile.
    #[inline(always)]
    pub unsafe fn slice<'a, T>(self, len: usize) -> &'a [T] {
        // SAFETY: as required.
        unsafe { std::slice::from_raw_parts(self.cast(), len) }
    }

    /// # Safety
    /// There must be `len` valid elements here, which no one else uses meanwhile.
    #[inline(always)]
    pub unsafe fn slice_mut<'a, T>(self, len: usize) -> &'a mut [T] {
        // SAFETY: as required.
        unsafe { std::slice::from_raw_parts_mut(self.cast(), len) }
    }
}

/// The number of threads that kernels use: `XT_THREADS`, or else one for each core.
///
/// # Panics
/// If `XT_THREADS` is not a number from 1 to 1024.
pub fn thread_count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| match std::env::var("XT_THREADS").unwrap_or_default().as_str() {
        "" => std::thread::available_parallelism().map_or(1, usize::from),
        text => match text.parse() {
            Ok(count @ 1..=1024) => count,
            _ => panic!("XT_THREADS is {text:?}, but must be a number from 1 to 1024"),
        },
    });
    *COUNT
}

/// Whether a loop that began now would have other threads to help.
pub fn has_helpers() -> bool {
    thread_count() > 1 && !IS_BUSY.0.load(Relaxed)
}

#[repr(align(128))]
struct Padded<T>(T);

/// The loop that helpers may join. There is one at a time; another, nested or not, runs on its caller alone.
static JOB: Padded<AtomicPtr<Job<'static>>> = Padded(AtomicPtr::new(std::ptr::null_mut()));
static POSTED: Padded<AtomicUsize> = Padded(AtomicUsize::new(0));
static VISITORS: Padded<AtomicUsize> = Padded(AtomicUsize::new(0));
static IS_BUSY: Padded<AtomicBool> = Padded(AtomicBool::new(false));
static AWAKE: Padded<AtomicUsize> = Padded(AtomicUsize::new(0));

/// When the last loop that woke no helper ended, in microseconds.
static LAST_END: AtomicU64 = AtomicU64::new(0);

type Body<'a> = dyn Fn(&mut Parts<'_>) + Sync + 'a;

struct Job<'a> {
    body: &'a Body<'a>,
    len: usize,
    parts: usize,
    /// The parts claimed from each thread's share. A thread starts on its own, whose data its cache may still hold.
    claimed: SmallVec<Padded<AtomicUsize>, 4>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The ranges that one thread gets.
pub struct Parts<'a> {
    job: Option<&'a Job<'a>>,
    /// Without a job, the one range. With one, the shares still to try.
    left: Range<usize>,
}

impl Iterator for Parts<'_> {
    type Item = Range<usize>;

    #[inline]
    fn next(&mut self) -> Option<Range<usize>> {
        let Some(job) = self.job else { return Some(std::mem::take(&mut self.left)).filter(|all| !all.is_empty()) };
        let shares = job.claimed.len();
        while !self.left.is_empty() {
            let share = self.left.start % shares;
            let part = share * job.parts / shares + job.claimed[share].0.fetch_add(1, Relaxed);
            if part < (share + 1) * job.parts / shares {
                let bound = |part: usize| (part as u128 * job.len as u128 / job.parts as u128) as usize;
                return Some(bound(part)..bound(part + 1));
            }
            self.left.start += 1;
        }
        None
    }
}

impl Job<'_> {
    fn work(&self, seat: usize) {
        let mut parts = Parts { job: Some(self), left: seat..seat + self.claimed.len() };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.body)(&mut parts))) {
            *self.panic.lock().expect("nothing panics under this lock") = Some(panic);
        }
    }
}

/// Divides `0..len`, whose work costs `cost` in all, among threads. Each calls `body` once, with its ranges.
#[inline]
pub fn split(len: usize, cost: usize, body: impl Fn(&mut Parts<'_>) + Sync) {
    let parts = (cost / TASK_COST).min(len);
    if parts < 2 || !share(len, parts, cost, &body) {
        body(&mut Parts { job: None, left: 0..len });
    }
}

/// The same for work that can fail. It returns one of the errors.
pub fn try_split<E: Send + Sync>(
    len: usize,
    cost: usize,
    body: impl Fn(&mut Parts<'_>) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let failure = OnceLock::new();
    split(len, cost, |parts| drop(body(parts).map_err(|error| failure.set(error))));
    failure.into_inner().map_or(Ok(()), Err)
}

/// Runs a loop with helpers, and returns whether it did.
fn share(len: usize, parts: usize, cost: usize, body: &Body<'_>) -> bool {
    if !has_helpers() || IS_BUSY.0.swap(true, Acquire) {
        return false;
    }
    let threads = thread_count().min(parts);
    let claimed = (0..threads).map(|_| Padded(AtomicUsize::new(0))).collect();
    // With uneven shares the last part would change hands from one loop to the next, and its data move between caches.
    let parts = if parts == len { parts } else { parts / threads * threads };
    let job = Job { body, len, parts: parts.min(threads * PARTS_PER_THREAD), claimed, panic: Mutex::new(None) };
    JOB.0.store(std::ptr::from_ref(&job).cast_mut().cast(), SeqCst);
    POSTED.0.fetch_add(1, SeqCst);
    let is_awake = wake(threads - 1, cost);
    job.work(0);
    if !is_awake {
        LAST_END.store(micros(), Relaxed);
    }
    JOB.0.store(std::ptr::null_mut(), SeqCst);
    let mut spins = 0;
    while VISITORS.0.load(SeqCst) > 0 {
        pause(&mut spins);
    }
    IS_BUSY.0.store(false, Release);
    if let Ok(Some(panic)) = job.panic.into_inner() {
        resume_unwind(panic);
    }
    true
}

/// Spins, but now and then yields, in case the awaited thread needs this core.
fn pause(spins: &mut u32) -> bool {
    *spins = spins.wrapping_add(1);
    let yields = spins.is_multiple_of(256);
    if yields {
        std::thread::yield_now()
    } else {
        std::hint::spin_loop()
    }
    yields
}

fn micros() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

/// Wakes helpers for a large loop, or for one that they would have seen had they helped with the last. Returns whether
/// they are awake.
fn wake(wanted: usize, cost: usize) -> bool {
    static HELPERS: LazyLock<Option<rayon_core::ThreadPool>> = LazyLock::new(|| {
        let builder = rayon_core::ThreadPoolBuilder::new().num_threads(thread_count() - 1);
        builder.thread_name(|index| format!("xt-{index}")).build().ok()
    });
    let awake = AWAKE.0.load(Relaxed);
    if awake >= wanted {
        return true;
    }
    let is_worthwhile = cost >= WAKE_COST || micros().saturating_sub(LAST_END.load(Relaxed)) < WATCH.as_micros() as u64;
    let Some(helpers) = HELPERS.as_ref().filter(|_| is_worthwhile) else { return false };
    AWAKE.0.fetch_add(wanted - awake, Relaxed);
    (awake..wanted).for_each(|_| helpers.spawn(help));
    true
}

fn help() {
    let seat = 1 + rayon_core::current_thread_index().unwrap_or(0);
    loop {
        let seen = POSTED.0.load(SeqCst);
        VISITORS.0.fetch_add(1, SeqCst);
        // SAFETY: a job's owner withdraws it, and then waits until there is no visitor, before the job ends.
        if let Some(job) = unsafe { JOB.0.load(SeqCst).as_ref() } {
            job.work(seat);
        }
        VISITORS.0.fetch_sub(1, SeqCst);
        let (idle_since, mut spins) = (Instant::now(), 0);
        while POSTED.0.load(Relaxed) == seen {
            if pause(&mut spins) && idle_since.elapsed() > WATCH {
                AWAKE.0.fetch_sub(1, Relaxed);
                return;
            }
        }
    }
}
