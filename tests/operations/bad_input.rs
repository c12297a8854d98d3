//! Bad input is an error that names the operation and the values, and changes nothing.

use xt::prelude::*;
use xt::{ErrorKind, Result};

#[test]
fn errors_name_the_operation_and_the_values() {
    let (x, labels) = (xt::zeros([2, 3]), tensor![0, 5]);
    let cases = [
        (x.sum(2), "sum", "[2, 3]"),
        (x.reshape([4, -1]), "reshape", "[2, 3]"),
        (x.matmul(&x), "matmul", "[2, 3]"),
        (x.take(&labels, 1), "take", "5"),
        (x.index(ix![0, isize::MIN]), "index", "-9223372036854775808"),
        (x.topk(4, 1), "topk", "4"),
        (x.roll([1, 2, 3], [0, 1]), "roll", "[1, 2, 3]"),
        (x.roll(1, Keep(0)), "roll", "`Keep`"),
        (x.sort(Keep(0)), "sort", "`Keep`"),
        (x.flip(Keep(0)), "flip", "`Keep`"),
        (x.roll(1, 2), "roll", "[2, 3]"),
        (x.repeat(usize::MAX, 0), "repeat", "3]"),
        (x.repeat_each(&labels, 1), "repeat_each", "[2]"),
        (x.repeat_each(&tensor![1, -4], 0), "repeat_each", "-4"),
        (x.repeat_each(&xt::tensor([u64::MAX, 2]), 0), "repeat_each", "e19"),
        (x.searchsorted(&labels), "searchsorted", "[2, 3]"),
        (tensor![1.5].bincount(0), "bincount", "float32"),
        (tensor![-2].bincount(0), "bincount", "-2"),
        (xt::tensor([u64::MAX]).bincount(0), "bincount", "18446744073709551615"),
        (labels.bincount_weighted(&x, 0), "bincount", "[2, 3]"),
        (x.quantile(1.5, 0), "quantile", "1.5"),
        (x.quantile(f64::NAN, 0), "quantile", "NaN"),
        (x.diff(1, -3), "diff", "-3"),
        (labels.one_hot(5), "one_hot", "5"),
        (x.one_hot(5), "one_hot", "float32"),
        (jit(Tensor::unique).call(&x), "unique", "jit"),
        (vmap(&x, Tensor::unique), "unique", "vmap"),
        (xt::scalar(1).iter().map(|_| x.clone()), "iter", "rank 0"),
    ];
    for (result, operation, value) in cases {
        let error = result.expect_err(operation);
        assert!(error.operation() == operation && error.to_string().contains(value), "{error}");
    }
}

/// More bytes than an address space has, though the count fits `isize`.
const VAST: usize = 1 << 58;

#[test]
fn sizes_that_cannot_be_allocated_are_errors() -> Result<()> {
    let (x, places) = (xt::ones([4]), tensor![0].broadcast_to([1 << 28, 1])?);
    let (vast, long) = (xt::scalar(1.0).broadcast_to([VAST])?, xt::scalar(1.0).broadcast_to([1 << 29, 1])?);
    let attempts: [&dyn Fn() -> Result<Tensor>; _] = [
        &|| xt::make().ndarange([VAST]),
        &|| xt::make().ones([VAST, VAST]),
        &|| xt::make().randn([VAST]),
        &|| xt::make().eye(1 << 29),
        &|| xt::make().linspace(0, 1, VAST),
        &|| xt::arange(VAST),
        &|| x.tile([VAST / 4]),
        &|| x.repeat(VAST / 4, 0),
        &|| x.repeat_each(&tensor![1 << 50], 0),
        &|| x.pad(&[[VAST, 0]], 0),
        &|| x.pad(&[[usize::MAX, 1]], 0),
        &|| xt::add(&long, long.transpose()),
        &|| long.matmul(&long.transpose()),
        &|| long.outer(&long),
        &|| long.kron(&long),
        &|| xt::concatenate([&vast, &x], 0),
        &|| vast.roll(1, 0),
        &|| vast.cumsum(0),
        &|| vast.sort(0),
        &|| vast.argsort(0),
        &|| vast.softmax(0),
        &|| vast.unique(),
        &|| vast.median(0),
        &|| vast.topk(VAST / 2, 0),
        &|| vast.index_add(&tensor![0], &tensor![1.0], 0),
        &|| x.index(ix![tensor![0].broadcast_to([VAST])?]),
        &|| places.one_hot(VAST),
        &|| tensor![1 << 58].bincount(0),
    ];
    for (at, attempt) in attempts.iter().enumerate() {
        match attempt().and_then(|result| result.to_vec::<f32>().map(drop).or_else(|_| result.contiguous()?.compute()))
        {
            Ok(()) => panic!("attempt {at} succeeded"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Size, "attempt {at}: {error}"),
        }
        assert_eq!((xt::ones([100_000]) + 1).sum(..)?.item::<f32>()?, 200_000.0, "after attempt {at}");
    }
    Ok(())
}

#[test]
fn a_failed_write_changes_nothing() -> Result<()> {
    for rows in [3, 50_000] {
        let fresh = || xt::make().dtype(Int32).ndarange([rows, 2])?.computed();
        let mut x = fresh()?;
        let last_is_outside = xt::make().dtype(Int64).arange(1..rows + 1)?;
        assert!(x.assign(ix![&last_is_outside], 0).is_err());
        assert!(x.assign(ix![&last_is_outside - 1, 2], 0).is_err());
        assert!(x.assign(ix![..], xt::zeros([3])).is_err());
        assert!(x.assign(ix![x.greater(1)?], xt::zeros([2])).is_err());
        assert!(x.assign(ix![..;0], 0).is_err());
        assert!(x.assign(ix![0], i64::MAX).is_err());
        let add_a_float = std::panic::AssertUnwindSafe(|| x += 0.5);
        assert!(std::panic::catch_unwind(add_a_float).is_err());
        assert_eq!(x, fresh()?);
    }
    let mut vast = xt::scalar(1.0).broadcast_to([VAST])?;
    assert_eq!(vast.assign(ix![0], 2).unwrap_err().kind(), ErrorKind::Size);
    assert_eq!((vast.shape(), vast.index(ix![0])?), (&[VAST][..], xt::scalar(1.0)));
    Ok(())
}
