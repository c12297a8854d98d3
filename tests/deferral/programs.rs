//! Equal bits, however a program is run.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xt::prelude::*;
use xt::{Result, Scalar, with_element};

use crate::program::{Reads, programs};
use crate::support::{QUEUED, normal, scaled};

/// A tensor's dtype, shape and bits, with all NaNs alike.
type Bits = (DType, Vec<usize>, Vec<u64>);

fn bits(tensors: Result<Vec<Tensor>>) -> Vec<Bits> {
    let word = |element: Scalar| match element {
        Scalar::Int(value) => value as u64,
        _ if element.to_f64().is_nan() => u64::MAX,
        _ => element.to_f64().to_bits(),
    };
    let of = |tensor: &Tensor| {
        let words = with_element!(tensor.dtype(), T => {
            tensor.to_vec::<T>().unwrap().into_iter().map(|element| word(element.into())).collect()
        });
        (tensor.dtype(), tensor.shape().to_vec(), words)
    };
    tensors.unwrap().iter().map(of).collect()
}

fn difference(got: &[Bits], want: &[Bits]) -> Option<String> {
    assert_eq!(got.len(), want.len());
    let (at, (got, want)) = got.iter().zip(want).enumerate().find(|(_, (got, want))| got != want)?;
    let element = got.2.iter().zip(&want.2).enumerate().find(|(_, (got, want))| got != want);
    Some(format!("result {at}: {} {:?} for {} {:?}, first at {element:x?}", got.0, got.1, want.0, want.1))
}

fn config() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(scaled(1000) as u32, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 400,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn random_programs_give_equal_bits_eager_deferred_and_jitted(program in programs()) {
        let inputs = program.inputs().unwrap();
        let want = bits(xt::eagerly(|| program.run(inputs.clone(), Reads::None)));
        let jitted = jit(|inputs: &Vec<Tensor>| program.run(inputs.clone(), Reads::None));
        let check = |mode: &str, got| difference(&bits(got), &want).map(|text| format!("{mode}: {text}"));
        prop_assert_eq!(check("with reads", program.run(inputs.clone(), Reads::Marked)), None);
        prop_assert_eq!(check("with owned inputs", program.run(program.inputs().unwrap(), Reads::None)), None);
        prop_assert_eq!(check("jitted", jitted.call(&inputs)), None);
        prop_assert!(inputs == program.inputs().unwrap(), "an input was overwritten");
    }
}

#[test]
fn a_fused_16_bit_result_is_rounded_before_it_is_compared() -> Result<()> {
    for dtype in [BFloat16, Float16] {
        let x = normal(1, [QUEUED]).cast(dtype).computed()?;
        let y = &x / 3;
        let is_largest = y.equal(y.max(..)?)?;
        drop(y);
        assert!(is_largest.any(..)?.item::<bool>()?);
    }
    Ok(())
}

#[test]
fn a_product_is_rounded_before_it_is_added() -> Result<()> {
    let (x, y) = (normal(1, [QUEUED]), normal(2, [QUEUED]));
    let product = (&x * &y).computed()?;
    assert_eq!(&x * &y - product, xt::zeros([QUEUED]));
    Ok(())
}

#[test]
fn formulas_too_long_or_wide_for_one_kernel_give_equal_bits() {
    let x = normal(1, [QUEUED]);
    let formula = |x: &Tensor| {
        let terms: Vec<Tensor> = (0..150).map(|at| (x + at).sin()).collect();
        let forward = terms.iter().fold(x.clone(), |sum, term| sum * 0.5 + term);
        Ok(vec![terms.iter().rfold(forward, |sum, term| sum * term + 1)])
    };
    let want = bits(xt::eagerly(|| formula(&x)));
    assert_eq!(difference(&bits(formula(&x)), &want), None);
    assert_eq!(difference(&bits(jit(formula).call(&x)), &want), None);
}

#[test]
fn sums_of_products_and_squared_differences_have_the_bits_of_their_steps() {
    // Rows that are short, long, and longer than a tile, in counts that fill groups or do not.
    for (rows, len) in [(1203, 16), (901, 23), (1, 70_001), (7, 2051), (9, 4099), (163, 128), (130, 129), (6000, 3)] {
        for dtype in [Float32, Float64] {
            let of = |seed, shape: &[usize]| normal(seed, shape).cast(dtype).computed().unwrap();
            let x = of(0, &[rows, len]);
            let others = [
                x.clone(),
                of(1, &[rows, len]),
                of(2, &[len]),
                of(3, &[rows, 1]),
                of(4, &[]),
                of(5, &[3, 1, len]),
                of(6, &[len, rows]).transpose(),
                of(7, &[rows, len + 5]).index(ix![.., 2..-3]).unwrap(),
                of(8, &[rows, 2 * len]).index(ix![..;-1, ..;2]).unwrap(),
            ];
            for y in others {
                let each = || [(&x * &y).sum(-1), (&y - &x).square().sum(-1), (&y * &x).sum(..)].into_iter().collect();
                let one_by_one = || {
                    let sums =
                        [(&x * &y).sum(-1)?.computed(), (&y - &x).square().sum(-1)?.computed(), (&y * &x).sum(..)];
                    sums.into_iter().collect()
                };
                let want = bits(xt::eagerly(each));
                for got in [each(), one_by_one()] {
                    assert_eq!(difference(&bits(got), &want), None, "{dtype} [{rows}, {len}] with {:?}", y.shape());
                }
            }
        }
    }
}
