//! Two devices, of which the second only says that it is a GPU.

use xt::prelude::*;
use xt::{Device, ErrorKind, Hardware, Result};

use crate::support::probe::Probe;
use crate::support::{QUEUED, assert_fails, normal};

fn gpu(index: u32) -> Device {
    Probe::new(Hardware::Gpu(index)).device()
}

#[test]
fn mixing_devices_is_an_error_that_names_the_copy() -> Result<()> {
    let operations: [fn(&Tensor, &Tensor) -> Result<Tensor>; 5] = [
        |a, b| xt::add(a, b),
        |a, b| a.matmul(b),
        |a, b| xt::concatenate([a, b], 0),
        |a, b| xt::select(&a.greater(0)?, a, b),
        |a, b| (a + 0).assign(ix![..], b).map(|()| a.clone()),
    ];
    for (len, operation) in [3, QUEUED].into_iter().flat_map(|len| operations.map(|operation| (len, operation))) {
        let (here, there) = (normal(1, [len]), normal(2, [len]).to_device(gpu(0))?);
        assert_fails(operation(&here, &there), ErrorKind::Device, &["cpu", "gpu:0", "to_device"]);
        assert_fails(operation(&there, &here.to_device(gpu(1))?), ErrorKind::Device, &["gpu:0", "gpu:1"]);
        assert_fails(there.view::<f32>(), ErrorKind::Device, &["gpu:0"]);
    }
    Ok(())
}

#[test]
fn copies_keep_values_and_carry_gradients_under_every_transform() -> Result<()> {
    let device = gpu(0);
    let gradient = |x: &Tensor| grad(x, |x| (x.to_device(device)?.square() + 1).cpu()?.sum(..));
    for len in [3, QUEUED] {
        let x = normal(1, [len, 3]).transpose().index(ix![1..])?;
        assert_eq!((&x + 1).to_device(device)?.to_device(gpu(1))?.cpu()?, &x + 1);
        for got in [gradient(&x)?, vmap(&x, gradient)?, jit(gradient).call(&x)?] {
            assert_eq!(got, &x * 2);
        }
    }
    Ok(())
}

#[test]
fn a_copy_s_gradient_goes_home_and_a_moved_leaf_s_stays() -> Result<()> {
    let (device, mut w) = (gpu(0), tensor![1.0, 2.0].requiring_grad()?);
    tape(|| w.to_device(device)?.square().backward())?;
    assert_eq!(w.grad(), Some(tensor![2.0, 4.0]));
    w.move_to(device)?;
    assert!(w.is_gpu() && w.requires_grad() && w.grad().is_none());
    tape(|| (&w * 3).backward_with(&tensor![1.0, 2.0]))?;
    assert_eq!(w.grad(), Some(tensor![3.0, 6.0].to_device(device)?));
    Ok(())
}

#[test]
fn the_device_is_part_of_a_signature() -> Result<()> {
    let (f, x) = (jit(|x: &Tensor| Ok(x * 2)), tensor![1.0]);
    assert_eq!(f.call(&x)?, tensor![2.0]);
    assert_eq!(f.call(x.to_device(gpu(0))?)?, tensor![2.0].to_device(gpu(0))?);
    assert_eq!(f.plans(), 2);
    Ok(())
}
