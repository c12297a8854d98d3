//! Where the key of each draw comes from.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, Mutex};

use crate::batch::{self, Level};
use crate::run::value::Value;
use crate::scope::{OnExit, lock};
use crate::tracing;
use crate::{DType, Device, Generator, Maker, Tensor};

static GLOBAL: LazyLock<Mutex<Generator>> = LazyLock::new(|| Generator::new(RandomState::new().hash_one(0)).into());

/// Restarts the generator of all draws that have no seed of their own. Until then it differs from run to run.
///
/// ```
/// xt::seed(7);
/// let first = xt::randn([3]);
/// xt::seed(7);
/// assert_eq!(xt::randn([3]), first);
/// ```
#[doc(alias = "manual_seed")]
pub fn seed(seed: u64) {
    tracing::forbid_caching();
    *lock(&GLOBAL) = Generator::new(seed);
}

impl Maker {
    /// Seeds the draw, which then gives the same values on every call, and for every example under `vmap`.
    ///
    /// ```
    /// let draw = || xt::make().seed(7).randn([3]);
    /// assert_eq!(draw()?, draw()?);
    /// # Ok::<(), xt::Error>(())
    /// ```
    pub fn seed(mut self, seed: u64) -> Self {
        self.key = Some(Generator::new(seed).next_key());
        self
    }

    /// Takes the next draw of a generator.
    pub fn generator(mut self, generator: &mut Generator) -> Self {
        tracing::forbid_caching();
        self.key = Some(generator.next_key());
        self
    }
}

/// What one draw depends on.
#[derive(Clone)]
pub(super) struct Key {
    /// A `uint64` of rank 0.
    pub value: Tensor,
    /// The `vmap` axes along which the draw varies. A noted key leaves out those of the maps within the noted call,
    /// which a replay opens anew.
    pub axes: Vec<(Level, usize)>,
}

/// The keys of the unseeded draws that a call made.
#[derive(Clone, Default)]
pub struct Keys(Vec<Key>);

enum Scope {
    Recording(Vec<Key>),
    /// The keys to come, the last first.
    Replaying(Vec<Key>),
}

thread_local! {
    /// Each with the number of this thread's `vmap` calls that were under way when it began.
    static SCOPES: RefCell<Vec<(Scope, usize)>> = const { RefCell::new(Vec::new()) };
}

fn within<R>(scope: Scope, f: impl FnOnce() -> R) -> R {
    SCOPES.with_borrow_mut(|scopes| scopes.push((scope, batch::mapped().len())));
    let _leave = OnExit(|| drop(SCOPES.with_borrow_mut(Vec::pop)));
    f()
}

impl Keys {
    /// Calls `f`, and notes its unseeded draws.
    pub fn record<R>(f: impl FnOnce() -> R) -> (R, Self) {
        within(Scope::Recording(Vec::new()), || {
            let result = f();
            let take = |scopes: &mut Vec<(Scope, usize)>| match scopes.last_mut() {
                Some((Scope::Recording(keys), _)) => std::mem::take(keys),
                _ => unreachable!("scopes nest"),
            };
            (result, Self(SCOPES.with_borrow_mut(take)))
        })
    }

    /// Calls `f` so that its unseeded draws repeat the noted ones.
    pub fn replay<R>(&self, f: impl FnOnce() -> R) -> R {
        within(Scope::Replaying(self.0.iter().rev().cloned().collect()), f)
    }
}

/// Whether draws are being recorded or replayed on this thread.
pub(crate) fn is_scoped() -> bool {
    SCOPES.with_borrow(|scopes| !scopes.is_empty())
}

fn constant(key: u64, device: Device) -> Tensor {
    Tensor::from_value(Value::constant(key.into(), DType::UInt64, device, &[]))
}

/// The next key of the global generator.
pub(crate) fn fresh(device: Device) -> Tensor {
    constant(lock(&GLOBAL).next_key(), device)
}

impl Key {
    pub fn new(seeded: Option<u64>, device: Device) -> Self {
        if let Some(key) = seeded {
            return Self { value: constant(key, device), axes: Vec::new() };
        }
        SCOPES.with_borrow_mut(|scopes| {
            let replaying = scopes.iter().rposition(|(scope, _)| matches!(scope, Scope::Replaying(_)));
            let (mut key, inner) = (None, &mut scopes[replaying.unwrap_or(0)..]);
            let mapped = batch::mapped();
            if let Some((Scope::Replaying(keys), depth)) = inner.first_mut() {
                key = keys.pop().map(|key| Self { axes: [&key.axes, &mapped[*depth..]].concat(), ..key });
            }
            let new =
                || Self { value: tracing::hidden_key(device).unwrap_or_else(|| fresh(device)), axes: mapped.clone() };
            let key = key.unwrap_or_else(new);
            for (scope, depth) in inner {
                if let Scope::Recording(keys) = scope {
                    let outer = key.axes.len() - (mapped.len() - *depth);
                    keys.push(Self { value: key.value.clone(), axes: key.axes[..outer].to_vec() });
                }
            }
            key
        })
    }
}
