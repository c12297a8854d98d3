//! The operations that are formulas over others, against NumPy's results and under the transforms.

use std::path::Path;

use xt::prelude::*;
use xt::{Replacements, Result, Tolerance, assert_close, cpu};
use xt_testdata::cases::{self, Case, Json};

use crate::oracle::{Match, check, elements};

pub fn fixtures(name: &str) -> Vec<Case> {
    let cases = cases::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("xt-testdata/fixtures").join(name));
    assert!(cases.len() > 80, "{name} has only {} cases", cases.len());
    cases
}

fn run(json: &Json, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let list = |key: &str| serde_json::from_value::<Vec<isize>>(json[key].clone()).ok();
    let axes = || list("axes").map_or(xt::IntoAxes::into_axes(..), xt::IntoAxes::into_axes);
    let (count, x) = (json["count"].as_u64().unwrap_or(0) as usize, || &inputs[0]);
    let qs: Vec<f64> = serde_json::from_value(json["qs"].clone()).unwrap_or_default();
    let result = match json["op"].as_str().unwrap() {
        "meshgrid" => return xt::meshgrid(inputs),
        "meshgrid_ij" => return xt::meshgrid_ij(inputs),
        "unique_all" => return x().unique_all().map(|all| vec![all.values, all.indices, all.inverse, all.counts]),
        "roll" => x().roll(list("shifts").unwrap(), axes()),
        "repeat" => x().repeat(count, axes()),
        "repeat_each" => x().repeat_each(&inputs[1], axes()),
        "unique" => x().unique(),
        "searchsorted" => x().searchsorted(&inputs[1]),
        "searchsorted_right" => x().searchsorted_right(&inputs[1]),
        "bincount" => x().bincount(count),
        "bincount_weighted" => x().bincount_weighted(&inputs[1], count),
        "one_hot" => x().one_hot(count),
        "quantile" => x().quantile(qs[0], Keep(axes())),
        "quantiles" => x().quantiles(&qs, axes()),
        "diff" => x().diff(count, list("axes").unwrap()[0]),
        "outer" => x().outer(&inputs[1]),
        "nan_to_num" => Ok(x().nan_to_num()),
        "nan_to_num_with" => {
            Ok(x().nan_to_num_with(Replacements { nan: f64::INFINITY, posinf: Some(7.0), neginf: Some(-8.0) }))
        }
        other => panic!("no operation is named {other}"),
    };
    Ok(vec![result?])
}

#[test]
fn results_are_numpys() {
    for Case { json, .. } in fixtures("operations.jsonl") {
        let tensors =
            |key: &str| Vec::from_iter(json[key].as_array().unwrap().iter().map(|item| cases::tensor(item, cpu())));
        let reversed = |x: &Tensor| x.flip(..)?.contiguous()?.flip(..);
        let kinds = |all: &[Tensor]| Vec::from_iter(all.iter().map(|x| (x.dtype(), x.shape().to_vec())));
        for inputs in [tensors("in"), tensors("in").iter().map(|x| reversed(x).unwrap()).collect()] {
            let (results, expected) =
                (run(&json, &inputs).unwrap_or_else(|error| panic!("{error} in {json}")), tensors("out"));
            assert_eq!(kinds(&results), kinds(&expected), "{json}");
            let how = if json["qs"].is_null() { Match::Value } else { Match::Near(4.0) };
            results
                .into_iter()
                .zip(&expected)
                .for_each(|(got, wanted)| check(&json.to_string(), Ok(got), &elements(wanted), how));
        }
    }
}

/// Each takes a vector of distinct numbers from 0 to 6.
const FIXED_SHAPE: [fn(&Tensor) -> Result<Tensor>; 11] = [
    |x| x.roll(2, 0),
    |x| x.repeat(3, ..),
    |x| x.repeat_each(&tensor![2, 0, 1, 3], 0),
    |x| xt::stack(xt::meshgrid([x, &x.cos()])?, 0),
    |x| x.outer(&x.sin()),
    |x| x.quantiles(&[0.1, 0.5, 1.0], ..),
    |x| x.diff(2, 0),
    |x| Ok(x.nan_to_num()),
    |x| tensor![1, 0, 1, 3].bincount_weighted(x, 0),
    |x| Ok(x.cast(Int32).one_hot(7)?.cast(Float64)),
    |x| Ok(x.sort(0)?.searchsorted(&(x * 1.3))?.cast(Float64) + tensor![1.0, 4.0].searchsorted_right(x)?),
];

fn examples() -> Tensor {
    tensor![[0.5, 3.25, 1.5, 5.75], [4.5, 2.25, 5.5, 0.75]].cast(Float64)
}

#[test]
fn vmap_and_jit_agree_with_plain_calls() -> Result<()> {
    for f in FIXED_SHAPE {
        let each = examples().iter()?.map(|x| f(&x)).collect::<Result<Vec<_>>>()?;
        assert_eq!(vmap(examples(), f)?, xt::stack(&each, 0)?);
        let jitted = jit(f);
        for (x, expected) in examples().iter()?.zip(each) {
            assert_eq!(jitted.call(&x)?, expected);
        }
    }
    Ok(())
}

#[cfg(feature = "autograd")]
#[test]
fn gradients_agree_with_differences() -> Result<()> {
    let x = examples().index(ix![0])?;
    let others: [fn(&Tensor) -> Result<Tensor>; 2] =
        [Tensor::unique, |x| Ok(x.into_iter().fold(x.clone(), |all, item| all * item))];
    for f in FIXED_SHAPE.into_iter().take(9).chain(others) {
        let loss = |x: &Tensor| f(x).and_then(|y| (y.square() * y.ndarange_like()).sum(..));
        let slope = |step: Tensor| Ok((loss(&(&x + &step))? - loss(&(&x - &step))?) / 2e-6);
        let slopes = (xt::eye(4).cast(Float64) * 1e-6).iter()?.map(slope).collect::<Result<Vec<_>>>()?;
        assert_close(&grad(&x, loss)?, &xt::stack(slopes, 0)?, Tolerance::new(1e-6, 1e-4));
    }
    Ok(())
}

#[test]
fn quantiles_of_infinities_and_of_nothing() -> Result<()> {
    let inf = f32::INFINITY;
    assert_eq!(tensor![-inf, 1.0, inf].quantiles(&[0.0, 0.4, 0.5, 0.6, 1.0], 0)?, tensor![-inf, -inf, 1.0, inf, inf]);
    assert_eq!(tensor![f32::MIN, f32::MAX].quantile(0.5, 0)?, xt::scalar(0.0));
    assert_eq!(xt::zeros([2, 0]).quantile(0.5, 1)?.isnan(), tensor![true, true]);
    assert_eq!(xt::zeros([2, 3]).quantiles(&[], 1)?.shape(), [0, 2]);
    Ok(())
}

#[test]
fn large_inputs_agree_with_std() -> Result<()> {
    let numbers: Vec<i64> = (0..70_000).map(|at| (xt_testdata::strategies::noise(1, at) % 50_000) as i64).collect();
    let (x, mut sorted) = (xt::tensor(&numbers), numbers.clone());
    sorted.sort_unstable();
    let places = numbers.iter().map(|number| sorted.partition_point(|other| other < number) as i64);
    assert_eq!(x.sort(0)?.searchsorted(&x)?.to_vec::<i64>()?, Vec::from_iter(places));
    assert_eq!(
        xt::make().dtype(Int64).ndarange([50_000])?.repeat_each(&x.bincount(50_000)?, 0)?.to_vec::<i64>()?,
        sorted
    );
    let unique = x.unique_all()?;
    assert_eq!(unique.values.take(&unique.inverse, 0)?, x);
    sorted.dedup();
    assert_eq!(unique.values.to_vec::<i64>()?, sorted);
    Ok(())
}

#[test]
fn iteration_goes_both_ways() -> Result<()> {
    let x = tensor![[1, 2, 3], [4, 5, 6]].transpose();
    let mut rows = x.iter()?;
    assert_eq!((rows.len(), rows.next_back(), rows.nth(1)), (3, Some(tensor![3, 6]), Some(tensor![2, 5])));
    assert_eq!((rows.len(), rows.next()), (0, None));
    assert_eq!(xt::stack(&x, 0)?, x);
    assert_eq!(xt::zeros([0, 2]).iter()?.count(), 0);
    Ok(())
}
