//! The error of each math function, in units in the last place (ULP), against the C library's `f64` function.
//!
//! By default it samples every 4,099th `f32`. With `XT_EXHAUSTIVE=1`, in a release build, it takes them all, and with
//! `--nocapture` it prints the figures in `docs/semantics.md`. `XT_DEVICES=cuda` tests a GPU.

mod support;

use std::f64::consts::FRAC_1_SQRT_2;

use xt::prelude::*;

const BOUND: f64 = 4.0;

type Function = (&'static str, fn(&Tensor) -> Tensor, fn(f64) -> f64);

const FUNCTIONS: [Function; 20] = [
    ("sqrt", Tensor::sqrt, f64::sqrt),
    ("rsqrt", Tensor::rsqrt, |x| 1.0 / x.sqrt()),
    ("exp", Tensor::exp, f64::exp),
    ("expm1", Tensor::expm1, f64::exp_m1),
    ("log", Tensor::log, f64::ln),
    ("log1p", Tensor::log1p, f64::ln_1p),
    ("log2", Tensor::log2, f64::log2),
    ("log10", Tensor::log10, f64::log10),
    ("sin", Tensor::sin, f64::sin),
    ("cos", Tensor::cos, f64::cos),
    ("tan", Tensor::tan, f64::tan),
    ("asin", Tensor::asin, f64::asin),
    ("acos", Tensor::acos, f64::acos),
    ("atan", Tensor::atan, f64::atan),
    ("sinh", Tensor::sinh, f64::sinh),
    ("cosh", Tensor::cosh, f64::cosh),
    ("tanh", Tensor::tanh, f64::tanh),
    ("erf", Tensor::erf, libm::erf),
    ("sigmoid", Tensor::sigmoid, |x| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) }),
    ("gelu", Tensor::gelu, |x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
];

/// The distance in units of the last of `digits` binary digits. Infinity counts as the value after the largest.
fn ulps(got: f64, want: f64, dtype: DType) -> f64 {
    let (digits, least, beyond) = if dtype == Float32 { (24, -126, 2f64.powi(128)) } else { (53, -1022, f64::MAX) };
    if got.is_nan() || want.is_nan() || got == want {
        let is_same = got.is_nan() && want.is_nan() || got.to_bits() == want.to_bits();
        return if is_same { 0.0 } else { f64::INFINITY };
    }
    let (got, want) = (got.clamp(-beyond, beyond), want.clamp(-beyond, beyond));
    let exponent = ((want.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(least);
    (got - want).abs() / f64::from_bits(((exponent + 1023) as u64) << 52) * (1u64 << (digits - 1)) as f64
}

fn on_device(tensor: &Tensor) -> Tensor {
    tensor.to_device(support::device()).unwrap()
}

/// The worst error over some arguments, and where it is.
fn worst((name, function, reference): Function, arguments: &Tensor) -> (f64, f64) {
    let values = |tensor: &Tensor| tensor.cpu().unwrap().cast(Float64).into_array::<f64>().unwrap();
    let dtype = arguments.dtype();
    // `gelu` may instead be within an absolute bound.
    let slack = if name != "gelu" {
        0.0
    } else if dtype == Float32 {
        1e-7
    } else {
        2e-16
    };
    let mut worst = (0.0, 0.0);
    let (all, results) = (values(arguments), values(&function(&on_device(arguments))));
    for (&x, &got) in all.as_slice().unwrap().iter().zip(results.as_slice().unwrap()) {
        let want = reference(x);
        // Most results are the nearest float, which is quick to see. They count as no error.
        let is_nearest = dtype == Float32 && (got as f32).to_bits() == (want as f32).to_bits();
        if !(is_nearest || (got - want).abs() < slack) {
            worst = worse(worst, (ulps(got, want, dtype), x));
        }
    }
    worst
}

fn worse(a: (f64, f64), b: (f64, f64)) -> (f64, f64) {
    if b.0 > a.0 { b } else { a }
}

fn report(results: impl Iterator<Item = (&'static str, (f64, f64))>, bound: f64) {
    let mut failed = Vec::new();
    for (name, (error, at)) in results {
        println!("| `{name}` | {error:.2} | {at:e} |");
        failed.extend((error > bound).then_some(name));
    }
    assert!(failed.is_empty(), "{failed:?} are past {bound} ULP");
}

#[test]
fn float32_functions_are_within_their_bound() {
    const CHUNK: u64 = 1 << 13;
    let step = if std::env::var_os("XT_EXHAUSTIVE").is_some() { 1 } else { 4099 };
    let over_all = move |function: Function| {
        let chunks = (0..1u64 << 32).step_by((CHUNK * step) as usize).map(|start| {
            let bits = (start..(start + CHUNK * step).min(1 << 32)).step_by(step as usize);
            let special = [0.0, -0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY];
            worst(function, &xt::tensor(Vec::from_iter(bits.map(|bits| f32::from_bits(bits as u32)).chain(special))))
        });
        (function.0, chunks.fold((0.0, 0.0), worse))
    };
    std::thread::scope(|scope| {
        let runs = FUNCTIONS.map(|function| scope.spawn(move || over_all(function)));
        report(runs.into_iter().map(|run| run.join().unwrap()), BOUND);
    });
}

/// Numbers of every size, and many of the sizes at which functions change most.
fn samples(seed: u64, dtype: DType) -> Tensor {
    let count = if cfg!(debug_assertions) { 20_000 } else { 1_000_000 };
    let uniform = |part: u64, reach: f64| {
        xt::make().dtype(Float64).seed(8 * seed + part).uniform([count], -reach, reach).unwrap()
    };
    let every_size = uniform(0, if dtype == Float32 { 104.0 } else { 745.0 }).exp() * uniform(1, 1.0).sign();
    let parts =
        [every_size, uniform(2, 1.1), uniform(3, 7.0), uniform(4, 120.0), uniform(5, 800.0), uniform(6, 30.0).round()];
    xt::concatenate(parts, 0).unwrap().cast(dtype)
}

/// The reference has the same precision here, and so an error of its own.
#[test]
fn float64_functions_are_within_their_bound() {
    let arguments = samples(0, Float64);
    report(FUNCTIONS.into_iter().map(|function| (function.0, worst(function, &arguments))), BOUND);
}

/// The worst error of a function of two arguments, and the first of those.
fn over(a: &Tensor, b: &Tensor, got: xt::Result<Tensor>, reference: fn(f64, f64) -> f64) -> (f64, f64) {
    let dtype = a.dtype();
    let [a, b, got] = [a, b, &got.unwrap()].map(|tensor| tensor.cast(Float64).to_vec::<f64>().unwrap());
    (0..a.len()).map(|at| (ulps(got[at], reference(a[at], b[at]), dtype), a[at])).fold((0.0, 0.0), worse)
}

#[test]
fn zeros_infinities_and_nan_give_what_the_c_library_does() {
    let sizes = [0.0, 1e-310, 1e-40, 0.5, 1.0, 2.0, 2.5, 3.0, 89.0, 91.0, 710.0, 712.0, 1e30, f64::INFINITY, f64::NAN];
    for dtype in [Float32, Float64] {
        let all = xt::tensor([sizes, sizes.map(|size| -size)].concat()).cast(dtype);
        report(FUNCTIONS.into_iter().map(|function| (function.0, worst(function, &all))), BOUND);
        let square = all.broadcast_to([all.numel(); 2]).unwrap();
        let [a, b] = [square.transpose(), square].map(|side| on_device(&side.contiguous().unwrap()));
        let results = [("pow", over(&a, &b, a.pow(&b), f64::powf)), ("atan2", over(&a, &b, a.atan2(&b), f64::atan2))];
        report(results.into_iter(), BOUND);
    }
}

#[test]
fn functions_of_two_arguments_are_within_their_bound() {
    for dtype in [Float32, Float64] {
        let (a, b) = (samples(1, dtype), samples(2, dtype));
        let b = b.take(&xt::make().seed(0).permutation(b.numel()).unwrap(), 0).unwrap();
        // Exponents that take each base across the whole range of results.
        let share = xt::make().like(&a).seed(1).uniform(a.shape(), -1.0, 1.0).unwrap();
        let far = share * if dtype == Float32 { 104.0 } else { 745.0 } / a.abs().log();
        let [a, b, far] = [&a, &b, &far].map(on_device);
        let pow = worse(over(&a, &b, a.pow(&b), f64::powf), over(&a.abs(), &far, a.abs().pow(&far), f64::powf));
        report([("pow", pow), ("atan2", over(&a, &b, a.atan2(&b), f64::atan2))].into_iter(), BOUND);
    }
}
