//! What only the emulator can show. Its counters are the whole process's, so run these one at a time.

use std::ffi::{CStr, c_char, c_void};

use xt::prelude::*;
use xt::{ErrorKind, MatmulPrecision, Result};

use crate::support::{assert_fails, normal};
use crate::{gpu, whole};

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn() -> u64>;
}

/// How far one of the emulator's counters moves during a call.
fn counted<R>(counter: &CStr, f: impl FnOnce() -> Result<R>) -> u64 {
    gpu();
    // SAFETY: the emulator's counters have this signature.
    let read = unsafe { dlsym(std::ptr::null_mut(), counter.as_ptr()) }.expect("the driver is the emulator");
    let before = read();
    let _results = f().unwrap();
    xt::sync().unwrap();
    read() - before
}

fn normalised(x: &Tensor) -> Result<Tensor> {
    let centred = x - x.mean(Keep(-1))?;
    Ok(&centred * (centred.square().mean(Keep(-1))? + 1e-5).rsqrt())
}

#[test]
fn a_training_step_never_waits() -> Result<()> {
    let [table, words] = [normal(1, [50, 50]), whole(2, Int64, [8])].map(|x| x.to_device(gpu()).unwrap());
    let step = || grad(&table, |table| xt::nn::cross_entropy(&table.take(&words, 0)?.matmul(table)?, &words));
    step()?.compute()?;
    assert_eq!(counted(c"emulator_waits", step), 0);
    Ok(())
}

#[test]
fn a_normalisation_is_one_kernel_for_many_shapes() -> Result<()> {
    let [first, second] =
        [[40, 512], [70, 300]].map(|shape| normal(1, shape).to_device(gpu()).unwrap().computed().unwrap());
    assert_eq!(counted(c"emulator_launches", || normalised(&first)), 1);
    assert_eq!(counted(c"emulator_modules", || normalised(&second)), 0);
    Ok(())
}

#[test]
fn a_formula_of_any_size_is_one_launch() {
    for len in [3, 20_003] {
        let x = normal(1, [len]).to_device(gpu()).unwrap().computed().unwrap();
        assert_eq!(counted(c"emulator_launches", || Ok((&x * &x + 1).tanh())), 1);
    }
}

#[test]
fn a_write_by_pending_indices_does_not_copy_its_target() {
    let [mut cache, position] =
        [normal(1, [900, 8]), tensor![6]].map(|x| x.to_device(gpu()).unwrap().computed().unwrap());
    let ready = counted(c"emulator_launches", || cache.assign(ix![&position], 5));
    assert_eq!(counted(c"emulator_launches", || cache.assign(ix![&position + 1], 5)), ready + 1);
}

#[test]
fn memory_is_returned() -> Result<()> {
    // Together these are more than the emulated GPU has.
    let large = xt::make().dtype(UInt8).zeros([100 << 20])?.contiguous()?.computed()?;
    (0..11).try_for_each(|_| large.to_device(gpu())?.compute())
}

#[test]
fn two_gpus_copy_and_do_not_mix() -> Result<()> {
    let (x, second) = (normal(1, [20_000]), xt::cuda(1)?);
    assert_eq!((xt::gpu_count(), second.code()), (2, 1001));
    let (here, there) = (x.to_device(gpu())? * 2, x.to_device(second)? * 3);
    assert_fails(xt::add(&here, &there), ErrorKind::Device, &["gpu:0", "gpu:1"]);
    assert_eq!((here.to_device(second)? + there).cpu()?, &x * 2 + &x * 3);
    Ok(())
}

#[test]
fn tf32_is_used_when_asked_for() -> Result<()> {
    let (x, identity) = (gpu().make().full([4, 4], 1.0 + 2f64.powi(-15))?, gpu().make().eye(4)?);
    xt::set_matmul_precision(MatmulPrecision::Tf32);
    let rounded = x.matmul(&identity).and_then(Tensor::computed);
    xt::set_matmul_precision(MatmulPrecision::Full);
    assert_eq!(rounded?, x.ones_like());
    Ok(())
}
