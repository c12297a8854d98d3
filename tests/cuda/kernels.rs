//! Every primitive, at sizes that take packs, several warps, several blocks and several passes.

use xt::Result;
use xt::prelude::*;

use crate::support::{normal, normal64};
use crate::{agrees, gpu, whole};

#[test]
fn every_dtype_computes_reduces_sorts_and_moves() {
    let picks = tensor![5, -1, 5, 0];
    for dtype in DType::ALL {
        agrees([&whole(1, dtype, [6, 70]), &picks], |[x, picks]| {
            let folds = [x.max(1)?, x.argmin(1)?, x.cumsum(1)?, x.argsort(1)?, x.maximum(x.flip(0)?)?];
            Ok((folds, x.take(picks, 0)?, x.index_add(picks, &x.index(ix![..4])?, 0)?))
        });
    }
}

#[test]
fn formulas_read_every_layout() {
    let (x, row, column) = (normal(1, [100, 200]), normal(2, [200]), normal(3, [100, 1]));
    agrees([&x, &row, &column], |[x, row, column]| Ok(((x * row + column).tanh(), x.index(ix![.., 4..104])? * 2)));
    agrees([&x], |[x]| Ok(x.transpose().flip(0)?.index(ix![..;2])?.exp() + x.index(ix![.., 1..101])?));
    // Neither aligned nor whole packs.
    agrees([&x], |[x]| Ok((x.flatten().index(ix![1..])? * 3).cast(Float16).abs()));
    agrees([&whole(1, Int8, [20_003])], |[x]| Ok(x * x - 7));
    agrees([&normal(1, [3; 7])], |[x]| Ok(x.transpose() + x));
}

#[test]
fn a_formula_with_more_operands_than_parameters_hold() {
    agrees([&normal(1, [2; 10])], |[x]| {
        let views =
            (0..24).map(|at| x.transpose().flip(at % 10)?.swapaxes(0, 1 + at / 10)).collect::<Result<Vec<_>>>()?;
        jit(|views: &Vec<Tensor>| Ok(views[1..].iter().fold(views[0].clone(), |total, view| total + view))).call(&views)
    });
}

#[test]
fn reductions_along_every_kind_of_axis() {
    let shapes: [[usize; 3]; 8] = [
        [700, 3, 1],
        [9, 700, 1],
        [3, 5001, 1],
        [2, 40_000, 1],
        [1, 33_001, 1],
        [3, 300, 40],
        [2, 5000, 3],
        [5, 7, 301],
    ];
    for shape in shapes {
        agrees([&normal64(1, shape)], |[x]| Ok([(x * x).sum(1)?, x.min(1)?, x.argmax(1)?, x.cumsum(1)?]));
    }
    agrees([&whole(1, UInt8, [3, 40_000])], |[x]| Ok([x.argmax(1)?, x.argmin(..)?, x.max(..)?]));
    agrees([&(normal(1, [2, 3000]) / 100 + 1)], |[x]| Ok([x.prod(1)?, x.cumprod(1)?]));
}

#[test]
fn a_broadcast_is_reduced_and_sorted_once() {
    agrees([&normal64(1, [1, 70])], |[row]| {
        let x = row.broadcast_to([40, 70])?;
        Ok([x.sum(0)?, x.sum(..)?, x.exp().max(0)?, x.argmin(0)?, x.sort(1)?, x.transpose().cumsum(0)?])
    });
}

#[test]
fn the_first_nan_wins_across_blocks() -> Result<()> {
    let mut x = normal(1, [50_000]);
    x.assign(ix![tensor![45_000, 20_001]], f64::NAN)?;
    agrees([&x], |[x]| Ok([x.argmax(0)?, x.argmin(0)?, x.max(0)?.isnan(), x.argsort(0)?]));
    Ok(())
}

#[test]
fn long_sums_stay_accurate() -> Result<()> {
    let tenths = gpu().make().full([1 << 20], 0.1)?;
    for total in [tenths.sum(..)?, tenths.reshape([-1, 2])?.sum(0)?.sum(..)?] {
        assert!((total.item::<f32>()? / 104_857.6 - 1.0).abs() < 1e-6, "{total}");
    }
    Ok(())
}

#[test]
fn stages_over_rows() {
    for shape in [[600, 30], [40, 512], [8, 8192], [8, 4099]] {
        agrees([&normal(1, shape), &normal(2, [shape[1]])], |[x, scale]| {
            let centred = x - x.mean(Keep(-1))?;
            let spread = (centred.square().mean(Keep(-1))? + 1e-5).rsqrt();
            Ok([centred * &spread * scale, spread])
        });
    }
    for shape in [[33, 1], [300, 20], [2, 40_000]] {
        agrees([&normal(1, shape)], |[x]| Ok([x.softmax(-1)? * 100, x.log_softmax(-1)?]));
    }
}

#[test]
fn sorts_are_stable_within_and_across_blocks() {
    for shape in [[500, 3], [5, 600], [2, 2048], [2, 2049], [1, 9000]] {
        agrees([&(whole(1, Float32, shape) - 25)], |[x]| Ok([x.argsort(1)?, x.sort_descending(1)?, x.argtopk(3, 1)?]));
    }
    agrees([&normal64(1, [3, 2500])], |[x]| Ok([x.median(1)?, x.transpose().topk(256, 0)?]));
    agrees([&whole(1, Int8, [20_000]), &normal(1, [20_000]).cast(BFloat16)], |[x, y]| {
        Ok([x.argsort_descending(0)?, y.argsort(0)?, y.argtopk(256, 0)?])
    });
}

#[test]
fn copies_and_assemblies() {
    agrees([&normal(1, [3, 70, 100])], |[x]| {
        let pieces = (0..70).map(|at| x.index(ix![.., at, ..at + 1])).collect::<Result<Vec<_>>>()?;
        let mut written = x.clone();
        written.assign(ix![.., ..;-2], x.index(ix![.., ..35])?)?;
        let joined =
            [xt::concatenate([x, x, x], 2)?, xt::concatenate(&pieces, 1)?, x.pad(&[[0, 0], [1, 2], [3, 0]], 7)?];
        Ok((x.swapaxes(1, 2)?.contiguous()?, joined, written))
    });
}

#[test]
fn searches_sorted_rows() {
    for dtype in [Int16, Float16, Float64] {
        let (sorted, values) = (whole(1, dtype, [700]).sort(0).unwrap(), whole(2, dtype, [30, 200]));
        agrees([&sorted, &values], |[sorted, x]| {
            Ok([sorted.searchsorted(x)?, sorted.searchsorted_right(&x.transpose())?])
        });
    }
}

#[test]
fn gathers_and_masks() {
    let (x, picks) = (normal(1, [50, 50, 16]), whole(2, Int64, [3000]) - 25);
    agrees([&x, &picks], |[x, picks]| Ok([x.index(ix![picks, picks.flip(0)?])?, x.take(&picks.index(ix![..9])?, 1)?]));
    agrees([&x], |[x]| {
        Ok([x.index(ix![x.greater(0.5)?])?, x.greater(1)?.nonzero()?, x.take_along_axis(&x.argsort(2)?, 2)?])
    });
}

#[test]
fn scatters_keep_their_order() -> Result<()> {
    let (target, picks, values) = (normal(1, [50, 3]), whole(2, Int64, [5000]), normal(3, [5000, 3]));
    let [there, picks_there, values_there] = [&target, &picks, &values].map(|x| x.to_device(gpu()).unwrap());
    assert_eq!(there.index_add(&picks_there, &values_there, 0)?.cpu()?, target.index_add(&picks, &values, 0)?);
    agrees([&target, &picks, &values], |[target, picks, values]| {
        let mut written = target.clone();
        written.assign(ix![picks], values)?;
        Ok([written, picks.bincount(0)?])
    });
    Ok(())
}

#[test]
fn a_seed_gives_the_cpu_s_integers_and_uniforms() -> Result<()> {
    for len in [7, 20_002] {
        let draws = |device: xt::Device| -> Result<[Tensor; 4]> {
            let make = || device.make().seed(5);
            let (halves, doubles) = (make().dtype(Float16), make().dtype(Float64));
            Ok([
                make().rand([len])?,
                halves.rand([len])?,
                doubles.uniform([len], -2.0, 3.0)?,
                make().randint([len], -9..1000)?,
            ])
        };
        for (got, expected) in draws(gpu())?.iter().zip(draws(xt::cpu())?) {
            assert_eq!(got.cpu()?, expected);
        }
    }
    assert_eq!(gpu().make().seed(1).permutation(100)?.cpu()?, xt::make().seed(1).permutation(100)?);
    Ok(())
}
