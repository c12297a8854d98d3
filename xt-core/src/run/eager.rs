//! The switch that turns deferral off.

use std::cell::Cell;
use std::sync::LazyLock;

use crate::scope;

thread_local! {
    static EAGER: Cell<bool> = const { Cell::new(false) };
}

/// Calls `f` with each of this thread's operations run at its call, unfused. Results have the same bits either way.
///
/// Setting the environment variable `XT_EAGER` to `1` does this for a whole program.
///
/// ```
/// assert!(xt::eagerly(|| xt::ones([100_000]) + 1).is_computed());
/// ```
pub fn eagerly<R>(f: impl FnOnce() -> R) -> R {
    scope::with(&EAGER, true, f)
}

pub(crate) fn is_eager() -> bool {
    static ALWAYS: LazyLock<bool> = LazyLock::new(|| std::env::var_os("XT_EAGER").is_some_and(|value| value == "1"));
    EAGER.get() || *ALWAYS
}
