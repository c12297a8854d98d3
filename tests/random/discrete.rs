//! Integers, coins, permutations and weighted indices.

use xt::prelude::*;
use xt::{Maker, Result};

use crate::statistics::*;

const N: usize = 200_000;

#[test]
fn randint_is_unbiased() -> Result<()> {
    assert_frequencies(&xt::make().dtype(UInt8).seed(1).randint([N], 0..100)?, &[1.0; 100]);
    for (dtype, bound) in [(UInt32, 3_000_000_000i64), (Int64, 3_000_000_000), (Int64, 1 << 40), (UInt64, 3 << 61)] {
        let x = xt::make().dtype(dtype).seed(2).randint([N], 0..bound)?;
        assert_follows(&x, |x| x / bound as f64);
        // Scaling too few bits would favour some residues.
        assert_frequencies(&xt::rem(&x, 48)?, &[1.0; 48]);
    }
    Ok(())
}

#[test]
fn randint_covers_every_integer_dtype() -> Result<()> {
    for dtype in [UInt8, UInt16, UInt32, UInt64, Int8, Int16, Int32, Int64] {
        let width = 1i128 << (8 * dtype.size());
        let low = if dtype.is_unsigned() { 0 } else { -width / 2 };
        let x = xt::make().dtype(dtype).seed(3).randint([N], low..low + width)?;
        assert_eq!(x.dtype(), dtype);
        let sixteenths = ((x.cast(Float64) - low as f64) * (16.0 / width as f64)).cast(Int64);
        assert_frequencies(&sixteenths, &[1.0; 16]);
        assert_refused(xt::make().dtype(dtype).randint([1], low..low + width + 1), "randint: ");
    }
    Ok(())
}

#[test]
fn coins_and_permutations_are_fair() -> Result<()> {
    for p in [0.001, 0.3, 0.5] {
        assert_frequencies(&xt::make().dtype(Int64).seed(4).bernoulli([N], p)?, &[1.0 - p, p]);
    }
    let orders = xt::make().batch_dims([N]).seed(5).permutation(3)?.reveal_batch_dims();
    assert_frequencies(&pairs(&orders, 3)?, &[0.0, 1.0, 1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 0.0]);
    Ok(())
}

/// One number for the first two indices of each row.
fn pairs(picks: &Tensor, categories: i64) -> Result<Tensor> {
    Ok(picks.index(ix![.., 0])? * categories + picks.index(ix![.., 1])?)
}

#[test]
fn multinomial_draws_follow_the_weights_and_skip_zeros() -> Result<()> {
    let weights = [0.0, 1.0, 0.0, 5.0, 2.0, 0.0];
    let each_pair = |chance: &dyn Fn(usize, usize) -> f64| Vec::from_iter((0..36).map(|at| chance(at / 6, at % 6)));
    let independent = each_pair(&|a, b| weights[a] * weights[b]);
    let distinct = each_pair(&|a, b| if a == b { 0.0 } else { weights[a] * weights[b] / (8.0 - weights[a]) });
    for (dtype, scale) in [(Float32, 1.0), (Float16, 1e4), (UInt8, 1.0), (Float64, 3e307), (Float64, 5e-324)] {
        let rows = (xt::tensor(weights) * scale).cast(dtype).broadcast_to([N, 6])?;
        assert_frequencies(&pairs(&xt::make().seed(6).multinomial(&rows, 2)?, 6)?, &distinct);
        assert_frequencies(&pairs(&xt::make().seed(7).multinomial_with_replacement(&rows, 2)?, 6)?, &independent);
    }
    for categories in [2, 7, 8, 9, 1000] {
        let weights = Vec::from_iter((0..categories).map(|at| f64::from((at + 1) % 3)));
        assert_frequencies(&xt::make().seed(8).multinomial_with_replacement(&xt::tensor(&weights), N)?, &weights);
    }
    let lopsided = xt::tensor([0.0, 1e300, 0.0, 1e-300]).broadcast_to([1000, 4])?;
    assert_eq!(lopsided.multinomial(2)?, tensor![1, 3].broadcast_to([1000, 2])?);
    Ok(())
}

type Multinomial = fn(Maker, &Tensor, usize) -> Result<Tensor>;
const BOTH: [Multinomial; 2] = [Maker::multinomial, Maker::multinomial_with_replacement];

#[test]
fn multinomial_works_under_transforms() -> Result<()> {
    for draw in BOTH {
        let certain = tensor![[2], [0], [1]];
        let rows = xt::eye(3).take(&certain.flatten(), 0)?;
        assert_eq!(vmap(&rows, |row| draw(xt::make(), row, 1))?, certain);
        assert_eq!(draw(xt::make(), &rows.hide_batch_dims(1)?, 1)?.reveal_batch_dims(), certain);
        assert_eq!(draw(xt::make().dtype(UInt8), &rows, 1)?, certain.cast(UInt8));
        assert_eq!(draw(xt::make(), &rows, 0)?.shape(), [3, 0]);
        assert_eq!(draw(xt::make(), &xt::ones([0, 4]), 2)?.shape(), [0, 2]);
        assert_eq!(draw(xt::make(), &xt::ones([1]), 1)?, tensor![0]);

        let (even, jitted) = (xt::ones([2, 50]), jit(|weights: &Tensor| draw(xt::make(), weights, 20)));
        assert_ne!(jitted.call(&even)?, jitted.call(&even)?);
        let mapped = vmap(&even, |row| draw(xt::make(), row, 20))?;
        for each in [mapped, draw(xt::make(), &even.hide_batch_dims(1)?, 20)?.reveal_batch_dims()] {
            assert_ne!(each.index(ix![0])?, each.index(ix![1])?);
        }
        let seeded = |weights: &Tensor| draw(xt::make().seed(1), weights, 20);
        assert_eq!(jit(seeded).call(&even)?, seeded(&even)?);
    }
    Ok(())
}

#[test]
fn bad_weights_are_errors_under_jit_too() -> Result<()> {
    for draw in BOTH {
        let jitted = jit(|weights: &Tensor| draw(xt::make(), weights, 1));
        for (row, start) in [
            ([1.0, -2.0], "multinomial: the weight -2 is"),
            ([f32::NAN, 1.0], "multinomial: the weight NaN is"),
            ([1.0, f32::INFINITY], "multinomial: the weight inf is"),
            ([0.0, 0.0], "multinomial: needs 1 non-zero weights, but a row has 0"),
        ] {
            let weights = xt::tensor([[1.0, 1.0], row]);
            jitted.call(&xt::ones([2, 2]))?;
            assert_refused(draw(xt::make(), &weights, 1), start);
            assert_refused(vmap(&weights, |row| draw(xt::make(), row, 1)), start);
            assert_refused(jitted.call(&weights), "multinomial: a weight is negative or not finite");
        }
        assert_refused(draw(xt::make(), &xt::scalar(1.0), 1), "multinomial: the weights have rank 0");
        assert_refused(draw(xt::make(), &xt::ones([2, 0]), 1), "multinomial: needs 1 non-zero");
        assert_refused(draw(xt::make().dtype(UInt8), &xt::ones([300]), 1), "multinomial: ");
        assert_refused(draw(xt::make(), &xt::ones([3]), usize::MAX), "multinomial: ");
    }
    assert_refused(tensor![1.0, 0.0, 1.0].multinomial(3), "multinomial: needs 3 non-zero weights, but a row has 2");
    Ok(())
}
