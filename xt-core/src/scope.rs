//! The modes that hold on one thread for the length of a call.

use std::cell::Cell;
use std::thread::LocalKey;

/// Calls `f` with a thread-local setting changed, and restores it afterwards, on a panic too.
pub(crate) fn with<T: Copy, R>(setting: &'static LocalKey<Cell<T>>, value: T, f: impl FnOnce() -> R) -> R {
    let before = setting.replace(value);
    let _restore = OnExit(|| setting.set(before));
    f()
}

/// Calls a function when dropped.
pub(crate) struct OnExit<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnExit<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Locks a mutex whose data no panic can leave half changed.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
