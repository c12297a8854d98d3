//! Property-test strategies: tensors of any dtype and layout, with sizes around the kernels' thresholds.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestCaseResult, TestRunner, contextualize_config};
use xt_core::half::{bf16, f16};
use xt_core::{DType, Device, Element, Index, Scalar, Tensor, with_element};

/// Tests a property on some seeded cases. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override their number and the seed.
///
/// # Panics
/// If it fails, with the smallest failing inputs that were found.
#[track_caller]
pub fn for_all<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value) -> TestCaseResult) {
    let seeded = ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() };
    let config = contextualize_config(ProptestConfig { failure_persistence: None, max_shrink_iters: 64, ..seeded });
    if let Err(failure) = TestRunner::new(config).run(&inputs, property) {
        panic!("{failure}");
    }
}

/// Any dtype, the common floats more often.
pub fn dtype() -> impl Strategy<Value = DType> {
    prop_oneof![2 => Just(DType::Float32), 1 => Just(DType::Float64), 6 => select(&DType::ALL[..])]
}

/// The length of an axis: short, or near a power of two, where kernels change their method.
pub fn length() -> impl Strategy<Value = usize> {
    prop_oneof![
        1 => 0..2usize,
        12 => 1..10usize,
        6 => 10..140usize,
        12 => (4..18u32, 0..4usize).prop_map(|(power, more)| (1 << power) + more - 1),
        6 => (7..18u32, 0..1000usize).prop_map(|(power, share)| (1 << power) * (1000 + share) / 1000),
    ]
}

/// A shape of some rank with at most `limit` elements. Later axes give way to earlier ones before they are shuffled.
pub fn shape(ranks: std::ops::RangeInclusive<usize>, limit: usize) -> impl Strategy<Value = Vec<usize>> {
    let fitted = move |mut sizes: Vec<usize>| {
        let mut room = limit;
        for size in &mut sizes {
            *size = if *size > room { 1 + *size % room } else { *size };
            room /= (*size).max(1);
        }
        sizes
    };
    prop::collection::vec(length(), ranks).prop_map(fitted).prop_shuffle()
}

/// What elements a tensor holds.
#[derive(Clone, Copy, Debug)]
pub enum Values {
    /// Integers from -3 to 3, whose sums are exact.
    Small,
    /// Odd integers, or 1 and -1 in floats, whose products are exact and not zero.
    Units,
    /// Finite floats of ordinary size, or any integers.
    Ordinary,
    /// Any bits, with many zeros of both signs, infinities and extremes, and NaN once in so many.
    Extreme(u64),
    /// Close to one of a few far-apart numbers, so that only the low bits tell most pairs apart.
    Clustered,
    /// Ascending in memory, in runs of equal ones.
    Rising,
    /// Zeros, with a one once in so many.
    Sparse(u64),
}

/// Any kind of values.
pub fn values() -> impl Strategy<Value = Values> {
    use Values::*;
    select(vec![
        Small,
        Units,
        Ordinary,
        Ordinary,
        Extreme(9),
        Extreme(5000),
        Extreme(u64::MAX),
        Clustered,
        Rising,
        Sparse(300),
    ])
}

/// Well-mixed bits that depend only on a seed and a position.
pub fn noise(seed: u64, position: usize) -> u64 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
    let bits = mix(mix(mix(seed).wrapping_add(position as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    bits ^ bits >> 32
}

impl Values {
    fn at(self, dtype: DType, seed: u64, position: usize) -> Scalar {
        let (bits, choice) = (noise(seed, position), noise(!seed, position));
        let float = |value: f64| Scalar::Float(if value.is_nan() { 0.0 } else { value });
        match (self, dtype) {
            (Self::Sparse(period), _) => Scalar::Bool(bits % period == 0),
            (Self::Rising, _) => Scalar::Int(position as i128 / 3 - 40),
            (Self::Units, DType::Bool) => Scalar::Bool(bits % 999 > 0),
            (_, DType::Bool) => Scalar::Bool(bits % 2 == 0),
            (Self::Small, _) => Scalar::Int(i128::from(bits % 7) - 3),
            (Self::Units, _) if dtype.is_float() => Scalar::Int(i128::from(bits & 2) - 1),
            (Self::Units, _) => Scalar::Int(i128::from(bits | 1)),
            (Self::Clustered, _) if dtype.is_float() => {
                Scalar::Float([-1.5, 1.0, 1e4][(choice % 3) as usize] * (1.0 + (bits % 999) as f64 * f64::EPSILON))
            }
            (Self::Clustered, _) => Scalar::Int(i128::from((choice << 62) | (bits % 999))),
            (Self::Ordinary, _) if dtype.is_float() => Scalar::Float(bits as i64 as f64 / 2f64.powi(61)),
            (Self::Extreme(period), _) if dtype.is_float() && choice % period == 0 => {
                Scalar::Float(f64::NAN.copysign(bits as i64 as f64))
            }
            (Self::Extreme(_), _) if choice >> 62 == 0 => {
                Scalar::Float([0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY][(bits % 6) as usize])
            }
            (_, DType::Float64) => float(f64::from_bits(bits)),
            (_, DType::Float32) => float(f32::from_bits(bits as u32).into()),
            (_, DType::Float16) => float(f16::from_bits(bits as u16).into()),
            (_, DType::BFloat16) => float(bf16::from_bits(bits as u16).into()),
            _ => Scalar::Int(bits.into()),
        }
    }
}

/// How a view lies in its buffer, and the seed of the buffer's elements. It applies to any shape of rank 6 or less.
#[derive(Clone, Debug)]
pub struct Layout {
    /// For each axis its step, which is 0 to broadcast, and the positions skipped before and after it.
    axes: Vec<(isize, usize)>,
    /// The axes lie in memory in the order of these keys.
    keys: Vec<usize>,
    /// The seed of the elements.
    pub seed: u64,
}

/// Any layout: contiguous, transposed, reversed, stepped, broadcast, offset, or a mixture.
pub fn layout() -> impl Strategy<Value = Layout> {
    let step = prop_oneof![8 => Just(1isize), 3 => Just(-1), 2 => Just(0), 2 => select(vec![2, -2, 3])];
    let axes = prop_oneof![2 => Just(vec![(1, 0); 6]), 3 => prop::collection::vec((step, 0..2usize), 6)];
    let keys = Vec::from_iter(0..6);
    let keys = prop_oneof![Just(keys.clone()), Just(keys).prop_shuffle()];
    (axes, keys, any::<u64>()).prop_map(|(axes, keys, seed)| Layout { axes, keys, seed })
}

/// A view, and its elements as found without xt.
pub struct Sample {
    /// The view.
    pub view: Tensor,
    /// The same elements in a buffer of their own, in row-major order.
    pub copy: Tensor,
    /// The same elements again.
    pub elements: Vec<Scalar>,
}

impl Layout {
    /// A view with this layout.
    ///
    /// # Panics
    /// If the rank is above 6, or xt fails to make the view.
    pub fn sample(&self, device: Device, dtype: DType, shape: &[usize], values: Values) -> Sample {
        self.affordable(shape).fill(device, dtype, shape, values)
    }

    /// The layout without those gaps that would make the buffer of a large view many times its size.
    fn affordable(&self, shape: &[usize]) -> Self {
        let mut room = (200_000.0 / shape.iter().map(|&len| len.max(1) as f64).product::<f64>()).max(8.0);
        let mut this = self.clone();
        for ((step, margin), &len) in this.axes.iter_mut().zip(shape) {
            match (len * step.unsigned_abs() + 2 * *margin) as f64 / len.max(1) as f64 {
                growth if growth > room => (*step, *margin) = (step.signum(), 0),
                growth => room /= growth.max(1.0),
            }
        }
        this
    }

    fn fill(&self, device: Device, dtype: DType, shape: &[usize], values: Values) -> Sample {
        let mut order = Vec::from_iter(0..shape.len());
        order.sort_by_key(|&axis| self.keys[axis]);
        let used =
            |axis: usize| if self.axes[axis].0 == 0 { 1 } else { shape[axis] * self.axes[axis].0.unsigned_abs() };
        let stored: Vec<usize> = order.iter().map(|&axis| used(axis) + 2 * self.axes[axis].1).collect();
        let mut positions = vec![0];
        for (axis, (&len, &(step, margin))) in shape.iter().zip(&self.axes).enumerate() {
            let stride: usize =
                order.iter().zip(&stored).skip_while(|pair| *pair.0 != axis).skip(1).map(|pair| pair.1).product();
            let first = (margin + if step < 0 { used(axis) } else { 1 }) as isize - 1;
            let row = |start: usize| (0..len as isize).map(move |at| start + (first + at * step) as usize * stride);
            positions = positions.into_iter().flat_map(row).collect();
        }
        let elements: Vec<Scalar> = positions.iter().map(|&at| cast(values.at(dtype, self.seed, at), dtype)).collect();
        // What the view skips stands out in any result that reads it.
        let mut buffer = vec![Scalar::Int(77); stored.iter().product()];
        positions.iter().zip(&elements).for_each(|(&at, &element)| buffer[at] = element);
        let view =
            self.view(&tensor(device, dtype, &stored, &buffer), &order, used).and_then(|view| view.broadcast_to(shape));
        Sample {
            view: view.expect("the layout fits its buffer"),
            copy: tensor(device, dtype, shape, &elements),
            elements,
        }
    }

    fn view(&self, buffer: &Tensor, order: &[usize], used: impl Fn(usize) -> usize) -> xt_core::Result<Tensor> {
        let axes = || self.axes.iter().take(order.len()).enumerate();
        let inside: Vec<Index> = axes().map(|(axis, &(_, margin))| (margin..margin + used(axis)).into()).collect();
        let steps: Vec<Index> =
            axes().map(|(_, &(step, _))| Index::stepped(.., if step == 0 { 1 } else { step })).collect();
        buffer.permute(&xt_core::shape::inverse(order)[..])?.index(inside)?.index(steps)
    }
}

/// A number as a dtype holds it.
pub fn cast(value: Scalar, dtype: DType) -> Scalar {
    with_element!(dtype, T => T::from_scalar(value).into())
}

/// A contiguous tensor of these elements, cast to a dtype.
///
/// # Panics
/// If they do not fill the shape.
pub fn tensor(device: Device, dtype: DType, shape: &[usize], elements: &[Scalar]) -> Tensor {
    let flat = with_element!(dtype, T => {
        device.make().tensor(Vec::from_iter(elements.iter().copied().map(T::from_scalar)))
    });
    flat.and_then(|flat| flat.reshape(shape)).expect("the elements fill the shape")
}
