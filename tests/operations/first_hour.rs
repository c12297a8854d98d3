//! Operators, printing, comparisons and codes.

use xt::approx::{abs_diff_eq, relative_eq, ulps_eq};
use xt::prelude::*;
use xt::{Result, Tolerance, assert_close, cpu};
use xt_testdata::cases::{self, Case};

#[test]
fn operators_take_tensors_and_numbers() {
    let (x, y) = (tensor![7, -7], tensor![2, 3]);
    assert_eq!(
        [&x + &y, &x - y.clone(), x.clone() * &y, &x % 3, 10 - &x, -&x],
        [tensor![9, -4], tensor![5, -10], tensor![14, -21], tensor![1, 2], tensor![3, 17], tensor![-7, 7]]
    );
    assert_eq!([&x & &y, &x | 8, 1 ^ &y, !&x], [tensor![2, 1], tensor![15, -7], tensor![3, 2], tensor![-8, 6]]);
    assert_eq!(!xt::tensor([1u8, 255]), xt::tensor([254u8, 0]));
    assert_eq!(1.0 / tensor![2.0, 4.0], tensor![0.5, 0.25]);
    let (p, q) = (tensor![true, true, false], tensor![true, false, false]);
    assert_eq!(
        [&p & &q, &p | &q, &p ^ &q, !&p],
        [q.clone(), p.clone(), tensor![false, true, false], tensor![false, false, true]]
    );
    let mut z = x.clone();
    z += &y;
    z *= 3;
    z -= tensor![1];
    z %= 16;
    z ^= 1;
    assert_eq!([z, x], [tensor![11, 2], tensor![7, -7]]);
}

#[test]
fn an_owned_operand_lends_its_buffer() -> Result<()> {
    let address = |x: &Tensor| x.view::<f32>().unwrap().as_ptr();
    let steps: [fn(Tensor, &Tensor) -> Tensor; 7] = [
        |x, y| x + y,
        |x, y| y * x,
        |x, y| y - x,
        |x, _| x / 2.0,
        |x, _| 2.0 - x,
        |x, _| -x,
        |mut x, y| {
            x -= y;
            x
        },
    ];
    for len in [100, 5000, 300_000] {
        for (at, step) in steps.iter().enumerate() {
            let (x, y) = (xt::tensor(vec![3f32; len]), xt::tensor(vec![2f32; len]));
            let shared = step(x.clone(), &y).computed()?;
            assert_eq!(x, xt::full([len], 3), "step {at} changed a shared operand");
            let before = address(&x);
            let result = step(x, &y);
            assert_eq!(address(&result), before, "step {at} on {len} elements");
            assert_eq!(result, shared);
        }
    }
    Ok(())
}

#[cfg(feature = "autograd")]
#[test]
fn an_overwritten_operand_keeps_its_side_in_the_gradient() -> Result<()> {
    let x = xt::full([100], 2);
    assert_eq!(grad(&x, |x| (x - x * 3).sum(..))?, xt::full([100], -2));
    assert_eq!(grad(&x, |x| (8 / (x + 2)).sum(..))?, xt::full([100], -0.5));
    Ok(())
}

#[test]
#[should_panic(expected = "add: cannot broadcast")]
fn an_operator_panics_with_the_error() {
    let _ = xt::zeros([2]) + xt::zeros([3]);
}

#[test]
fn display_is_numpys() -> Result<()> {
    let mut wrong = String::new();
    for Case { json, .. } in crate::numpy::fixtures("printing.jsonl") {
        let x = match serde_json::from_value::<Vec<usize>>(json["range"].clone()) {
            Ok(shape) => (xt::make().dtype(Float64).ndarange(shape)? / json["divisor"].as_f64().unwrap())
                .cast(json["dtype"].as_str().unwrap().parse()?),
            Err(_) => cases::tensor(&json["in"], cpu()),
        };
        let text = json["digits"].as_u64().map_or_else(|| x.to_string(), |digits| format!("{x:.*}", digits as usize));
        if text != json["text"] {
            wrong += &format!("{} gave\n{text}\nnot\n{}\n", x.dtype(), json["text"].as_str().unwrap());
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
    Ok(())
}

#[test]
fn printing_a_huge_view_reads_only_its_corners() -> Result<()> {
    assert_eq!(xt::scalar(1).broadcast_to([1usize << 50])?.to_string(), "[1 1 1 ... 1 1 1]");
    Ok(())
}

#[test]
fn debug_adds_the_dtype_shape_and_device() -> Result<()> {
    assert_eq!(format!("{:?}", tensor![1, 2]), "[1 2] int64 [2] on cpu");
    assert_eq!(format!("{:.1?}", tensor![0.26].requiring_grad()?), "[0.3] float32 [1] on cpu, requires_grad");
    assert_eq!(format!("{:?}", tensor![1, 2].hide_batch_dims(1)?), "[1 2] int64 [] on cpu, batch_dims [2]");
    Ok(())
}

#[test]
fn equality_and_closeness() -> Result<()> {
    let (x, next) = (tensor![1.0, 1000.0], tensor![1.0, 1000f32.next_up().next_up()]);
    assert!(x != next && x != x.cast(Float64) && x != x.unsqueeze(0)? && tensor![f32::NAN] != tensor![f32::NAN]);
    assert!(abs_diff_eq!(x, next, epsilon = 1e-3) && !abs_diff_eq!(x, next));
    assert!(relative_eq!(x, next, max_relative = 1e-6) && !relative_eq!(x, next, max_relative = 1e-8));
    assert!(ulps_eq!(x, next, max_ulps = 2) && !ulps_eq!(x, next, max_ulps = 1) && !ulps_eq!(x, -&x));
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    let (a, b) = (tensor![1.0, 1.0, inf, inf, nan], tensor![1.000001, 1.1, inf, -inf, nan]);
    assert_eq!(a.isclose(&b, Tolerance::default())?, tensor![true, false, true, false, false]);
    assert!(
        a.allclose(&a, Tolerance { equal_nan: true, ..Tolerance::default() })?
            && !a.allclose(&a, Tolerance::default())?
    );
    Ok(())
}

#[test]
#[should_panic(expected = "the worst, at [1, 0], is 3.0, not 5.0")]
fn assert_close_names_the_worst_element() {
    assert_close(&tensor![[1.0, 2.0], [3.0, 4.0]], &tensor![[1.0, 2.5], [5.0, 4.0]], Tolerance::default());
}

#[test]
fn codes_are_xtensors() -> Result<()> {
    for (code, dtype) in [(0, Bool), (1, UInt8), (2, Int8), (4, Int32), (5, Int64), (6, Float32), (7, Float64)] {
        assert_eq!((dtype.code()?, DType::from_code(code)?), (code, dtype));
    }
    assert!(Float16.code().is_err() && DType::from_code(3).is_err());
    assert_eq!(cpu().code(), 0);
    Ok(())
}
