//! Tensors that are promised: under writes, threads, faults and long chains.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Barrier, Mutex};
use std::thread;

use xt::prelude::*;
use xt::{ErrorKind, Hardware, Result};

use crate::support::probe::Probe;
use crate::support::{QUEUED, assert_fails, normal, on_small_stack, scaled};

#[test]
fn sync_and_compute_settle_what_is_pending() -> Result<()> {
    let x = normal(1, [QUEUED]);
    let (a, b) = (&x + 1, &x * 2);
    assert!(!a.is_computed() && !b.is_computed());
    a.compute()?;
    assert!(a.is_computed() && b.is_computed());
    let c = a - b;
    assert!(!c.is_computed());
    xt::sync()?;
    assert!(c.is_computed());
    assert!((xt::ones([16]) + 1).is_computed());
    Ok(())
}

#[test]
fn a_later_write_does_not_change_a_pending_result() -> Result<()> {
    let writes: [fn(&mut Tensor) -> Result<()>; 5] = [
        |x| x.assign(ix![..], 5),
        |x| x.assign(ix![tensor![0, 7]], 5),
        |x| x.assign(ix![x.greater(0)?], 5),
        |x| x.view_mut::<f32>().map(|mut view| view.fill(5.0)),
        |x| {
            *x *= 5;
            Ok(())
        },
    ];
    for write in writes {
        let mut x = xt::tensor(vec![1f32; QUEUED]);
        let y = &x + 1;
        assert!(!y.is_computed());
        write(&mut x)?;
        assert_eq!(x.index(ix![7])?, xt::scalar(5.0));
        assert_eq!(y, xt::full([QUEUED], 2));
    }
    Ok(())
}

/// The only test here that uses the global generator.
#[test]
fn a_pending_draw_has_one_value() -> Result<()> {
    xt::seed(1);
    let expected = xt::randn([QUEUED]).computed()?;
    xt::seed(1);
    let r = xt::randn([QUEUED]);
    assert!(!r.is_computed());
    xt::seed(2);
    let (zero, mirrored) = (&r - &r, r.flip(0)? + 0);
    drop(r);
    assert_eq!(zero, xt::zeros([QUEUED]));
    assert_eq!(mirrored, expected.flip(0)?);
    Ok(())
}

#[test]
fn a_pending_tensor_outlives_its_thread() {
    let mut x = xt::zeros([QUEUED]);
    for _ in 0..50 {
        x = thread::spawn(move || x + 1).join().unwrap();
        assert!(!x.is_computed());
    }
    assert_eq!(x, xt::full([QUEUED], 50));
}

#[test]
fn rayon_tasks_read_one_pending_tensor() -> Result<()> {
    let x = normal(1, [400, 400]);
    let formula = || x.tanh().matmul(&x)?.exp().log1p().max(0);
    let expected = formula()?.to_vec::<f32>()?;
    for (threads, locks) in [1, 2, 8].into_iter().flat_map(|threads| [(threads, false), (threads, true)]) {
        let pool = rayon_core::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let (pending, users, results) = (formula()?, Mutex::new(()), Mutex::new(Vec::new()));
        assert!(!pending.is_computed());
        pool.scope(|scope| {
            for _ in 0..64 {
                scope.spawn(|_| {
                    let _held = locks.then(|| users.lock().unwrap());
                    let values = pending.to_vec::<f32>().unwrap();
                    results.lock().unwrap().push(values);
                });
            }
        });
        assert_eq!(results.into_inner().unwrap(), vec![expected.clone(); 64]);
    }
    Ok(())
}

#[test]
fn threads_race_for_the_parts_of_one_pending_chain() {
    for _ in 0..30 {
        let chain: Vec<Tensor> = std::iter::successors(Some(xt::zeros([QUEUED])), |x| Some(x + 1)).take(8).collect();
        let start = Barrier::new(chain.len());
        thread::scope(|scope| {
            for (at, link) in chain.into_iter().enumerate() {
                let start = &start;
                scope.spawn(move || {
                    let doubled = link * 2;
                    start.wait();
                    assert_eq!(doubled, xt::full([QUEUED], 2 * at));
                });
            }
            xt::sync().unwrap();
        });
    }
}

#[test]
fn a_panic_in_a_kernel_leaves_xt_usable() -> Result<()> {
    let probe = Probe::new(Hardware::Cpu);
    let x = (probe.device().make().ones([20_000])? + 0).computed()?;
    let sums = |count: usize| (0..count).map(|at| (&x + at).cumsum(0)).collect::<Result<Vec<_>>>();
    for side_by_side in [1, 16] {
        let spoiled = sums(side_by_side)?;
        probe.arm();
        assert!(catch_unwind(xt::sync).is_err());
        assert_fails(spoiled[0].compute(), ErrorKind::Device, &["panicked"]);
        let elsewhere = thread::spawn(move || (&spoiled[0] + 1).compute()).join().unwrap();
        assert_fails(elsewhere, ErrorKind::Device, &["panicked"]);
        assert_eq!(sums(side_by_side)?[0].max(..)?, xt::scalar(20_000.0));
    }
    let total = jit(|x: &Tensor| x.cumsum(0)?.max(..));
    probe.arm();
    assert!(catch_unwind(AssertUnwindSafe(|| total.call(&x))).is_err());
    assert_eq!(total.call(&x)?, xt::scalar(20_000.0));
    Ok(())
}

#[test]
fn a_fault_spoils_only_what_depends_on_it() {
    let x = normal(1, [QUEUED]);
    let huge = x.broadcast_to([1 << 40, QUEUED]).unwrap().cumsum(0).unwrap();
    let (after, beside) = (huge.index(ix![0]).unwrap() + 1, &x - &x);
    assert_fails(xt::sync(), ErrorKind::Size, &["out of memory"]);
    assert_fails(after.compute(), ErrorKind::Size, &["out of memory"]);
    assert_eq!(beside, xt::zeros([QUEUED]));
}

#[test]
fn bad_shapes_and_indices_fail_at_the_call() {
    let x = normal(1, [QUEUED]) + 1;
    assert_fails(xt::add(&x, xt::ones([3])), ErrorKind::Shape, &["add"]);
    assert_fails(x.take(&(x.cast(Int64) + QUEUED), 0), ErrorKind::Index, &["out of range"]);
}

#[test]
fn a_long_chain_evaluates_with_each_step_run_once() -> Result<()> {
    on_small_stack(|| {
        let steps = scaled(1_000_000);
        let zeros = xt::tensor(vec![0f32; 17_000]);
        let (last, report) = xt::observe(|| (0..steps).fold(zeros, |x, _| x + 1));
        assert_eq!(last, xt::full([17_000], steps));
        assert_eq!(report.kernels().iter().map(|kernel| kernel.operations.len()).sum::<usize>(), steps);
        assert!(report.kernels().len() < steps / 50, "{} kernels", report.kernels().len());
        Ok(())
    })
}

/// The queue runs long before this many steps, but a trace keeps them all.
#[test]
fn a_long_traced_chain_evaluates_and_drops_unevaluated() -> Result<()> {
    on_small_stack(|| {
        let steps = scaled(1_000_000);
        let chain = |x: &Tensor| (0..steps).fold(x.clone(), |x, _| x + 1);
        assert_eq!(jit(|x| Ok(chain(x))).call(tensor![0])?.item::<i64>()?, steps as i64);
        let dropped = jit(|x| Ok((chain(x), x.clone()).1));
        assert!(xt::observe(|| dropped.call(tensor![0])).1.kernels().is_empty());
        Ok(())
    })
}

#[test]
fn many_rounds_of_split_and_concatenate_take_linear_work() -> Result<()> {
    on_small_stack(|| {
        let rounds = scaled(100_000);
        for len in [7, 17_000] {
            let probe = Probe::new(Hardware::Cpu);
            // A part of a pending tensor is pending too, so that even the short rounds are queued at first.
            let mut x = (probe.device().make().ndarange([QUEUED])?.computed()? + 0).index(ix![..len])?;
            let before = probe.allocated();
            for _ in 0..rounds {
                let parts = x.split(&[1, len - 1], 0)?;
                x = xt::concatenate([&parts[1], &parts[0]], 0)?;
            }
            assert_eq!(x, (xt::ndarange([len]) + rounds) % len);
            let bytes = probe.allocated() - before;
            assert!(bytes <= 4 * (QUEUED + (rounds + 1) * len), "{bytes} bytes");
        }
        Ok(())
    })
}

/// The maker's queue may see a passing result just as another thread decides not to store it.
#[test]
fn a_sync_does_not_wait_for_what_another_thread_leaves_unstored() {
    let x = normal(1, [17_000]);
    let (sender, receiver) = std::sync::mpsc::sync_channel::<Tensor>(0);
    thread::scope(|scope| {
        scope.spawn(move || receiver.iter().for_each(|y| y.compute().unwrap()));
        for round in 0..scaled(40_000) {
            sender.send((0..60).fold(x.clone(), |x, _| -x)).unwrap();
            (0..round % 200 * 20).for_each(|_| std::hint::spin_loop());
            xt::sync().unwrap();
        }
        drop(sender);
    });
}
