//! What is past the stated limits is refused, and what is within them needs no more memory than its job.

use xt::ndarray::aview0;
use xt::prelude::*;
use xt::{ErrorKind, MAX_ELEMENTS, MAX_RANK, Result, Scalar};

use crate::support::{assert_fails, kernels};

fn repeated(dtype: DType, shape: impl xt::IntoShape) -> Result<Tensor> {
    xt::scalar(true).cast(dtype).broadcast_to(shape)
}

#[test]
fn a_rank_past_the_limit_is_refused() -> Result<()> {
    let (full, past) = (repeated(Float32, [1; MAX_RANK])?, [1; MAX_RANK + 1]);
    assert_eq!((&full + &full).exp().sum(Keep(..))?.ndim(), MAX_RANK);
    let attempts = [
        xt::make().zeros(past),
        xt::make().batch_dims([1]).zeros(full.shape()),
        xt::make().tensor(xt::ndarray::ArrayD::<f32>::zeros(&past[..])),
        full.reshape(past),
        full.tile(past),
        full.unsqueeze(0),
        full.index(ix![NewAxis]),
        full.windows(1, 1, 0),
        xt::stack([&full], 0),
        vmap(xt::ones([2]), |one| xt::add(one, &full)),
        xt::meshgrid(vec![xt::ones([1]); MAX_RANK + 1]).map(|_| full.clone()),
    ];
    attempts.into_iter().for_each(|attempt| assert_fails(attempt, ErrorKind::Size, &["rank 65", "64"]));
    Ok(())
}

#[test]
fn a_size_past_the_limit_is_refused_in_every_dtype() -> Result<()> {
    for dtype in DType::ALL {
        let most = repeated(dtype, [MAX_ELEMENTS])?;
        assert_eq!(most.index(ix![-1])?, repeated(dtype, ())?);
        let attempts = [
            repeated(dtype, [MAX_ELEMENTS + 1]),
            repeated(dtype, [0, 1 << 30, 1 << 30]),
            most.pad(&[[0, 1]], 0),
            most.outer(&most),
            xt::concatenate([&most, &most], 0),
            vmap(xt::ones([2]), |one| xt::add(one, &most)),
        ];
        attempts.into_iter().for_each(|attempt| assert_fails(attempt, ErrorKind::Size, &["too large"]));
    }
    Ok(())
}

#[test]
fn a_function_of_one_tensor_reports_a_lack_of_memory_when_it_is_read() -> Result<()> {
    let most = repeated(UInt8, [MAX_ELEMENTS])?;
    let formula = || most.cast(Int64).exp().isfinite();
    for result in [formula(), xt::eagerly(formula)] {
        assert_fails(result.compute(), ErrorKind::Size, &["out of memory"]);
    }
    Ok(())
}

#[test]
fn counts_past_their_limits_are_refused() -> Result<()> {
    assert_fails(repeated(Int8, [1usize << 50])?.diff(1 << 49, 0), ErrorKind::Size, &["diff", "4096"]);
    let vast = repeated(Int8, [1usize << 50])?;
    assert_fails(vast.repeat_each(&repeated(UInt64, ())?, 0), ErrorKind::Size, &["memory"]);
    assert_fails(xt::einsum(&",".repeat(64), vec![xt::scalar(1); 65]), ErrorKind::Size, &["einsum", "64"]);
    assert_fails(xt::arange((Scalar::Int(i128::MIN), Scalar::Int(i128::MAX))), ErrorKind::Size, &["arange"]);
    assert_eq!(xt::make().dtype(BFloat16).full((), Scalar::Int(1 << 100))?.item::<f64>()?, 2f64.powi(100));
    Ok(())
}

#[test]
fn an_empty_or_repeated_tensor_of_a_huge_shape_takes_no_memory() -> Result<()> {
    let empty = xt::zeros([0, 1usize << 40]);
    for result in [empty.triu(1)?, empty.tril(1)?, empty.sort(1)?, empty.softmax(1)?, empty.pad(&[[0, 0], [1, 1]], 0)?]
    {
        assert!(result.to_vec::<f32>()?.is_empty());
    }
    assert_eq!(grad(&empty, |x| x.windows(1 << 39, 1 << 39, 1)?.sum(..))?.shape(), empty.shape());
    let copy = xt::tensor(aview0(&7u8).broadcast(1 << 50).unwrap());
    assert_eq!((copy.numel(), copy.index(ix![-1])?.item::<u8>()?), (1 << 50, 7));
    Ok(())
}

#[test]
fn the_gradient_of_long_windows_takes_few_kernels() -> Result<()> {
    let (x, weights) = (xt::zeros([2, 1004, 3]), xt::ndarange([2, 3, 3, 1000]));
    let gradient = |f: &dyn Fn(&Tensor) -> Result<Tensor>| grad(&x, |x| (f(x)? * &weights).sum(..))?.computed();
    let windowed = || gradient(&|x| x.windows(1000, 2, 1));
    let slices = |x: &Tensor| [0, 2, 4].map(|at| x.index(ix![.., at..at + 1000]).unwrap());
    assert_eq!(windowed()?, gradient(&|x| xt::stack(slices(x), 1)?.swapaxes(2, 3))?);
    assert!(kernels(windowed).len() < 20);
    Ok(())
}

#[test]
fn a_tensor_of_many_short_axes_prints_only_its_start() -> Result<()> {
    let text = repeated(UInt8, [2; 50])?.to_string();
    assert_eq!(text.matches('1').count(), 1 << 13);
    assert_eq!((text.matches("...").count(), text.matches('[').count()), (37, text.matches(']').count()));
    Ok(())
}
