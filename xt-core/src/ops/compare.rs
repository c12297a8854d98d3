//! Comparing whole tensors.

use crate::{DType, Result, Scalar, Tensor, select};

/// How far a value may be from the expected one: `absolute + relative * |expected|`. The default is NumPy's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The share of the expected value's magnitude.
    #[doc(alias = "rtol")]
    pub relative: f64,
    /// The amount allowed even at zero.
    #[doc(alias = "atol")]
    pub absolute: f64,
    /// Whether NaN is close to NaN.
    pub equal_nan: bool,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::new(1e-5, 1e-8)
    }
}

impl Tolerance {
    /// A tolerance under which NaN is close to nothing.
    pub const fn new(relative: f64, absolute: f64) -> Self {
        Self { relative, absolute, equal_nan: false }
    }
}

/// Two tensors in `float64` with no history, and the distance between them.
fn distance(a: &Tensor, b: &Tensor) -> Result<[Tensor; 3]> {
    let (a, b) = (a.detach().to_dtype(DType::Float64)?, b.detach().to_dtype(DType::Float64)?);
    Ok([crate::sub(&a, &b)?.abs(), a, b])
}

impl Tensor {
    /// Where the elements are within a tolerance of the expected ones. Infinities must be equal.
    ///
    /// ```
    /// let is_close = xt::tensor![1.05, 2.5].isclose(&xt::tensor![1.0, 2.0], xt::Tolerance::new(0.1, 0.0))?;
    /// assert_eq!(is_close, xt::tensor![true, false]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast.
    pub fn isclose(&self, expected: &Self, tolerance: Tolerance) -> Result<Self> {
        let [gap, a, b] = distance(self, expected).map_err(|error| error.within("isclose"))?;
        let is_near = gap.less_equal(b.abs() * tolerance.relative + tolerance.absolute)? & b.isfinite() & a.isfinite();
        Ok(is_near | a.equal(&b)? | (a.isnan() & b.isnan() & tolerance.equal_nan))
    }

    /// Whether all elements are within a tolerance of the expected ones.
    ///
    /// ```
    /// assert!(xt::tensor![0.1, 0.2].sum(..)?.allclose(&xt::tensor(0.3), xt::Tolerance::default())?);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast.
    pub fn allclose(&self, expected: &Self, tolerance: Tolerance) -> Result<bool> {
        self.isclose(expected, tolerance).map_err(|error| error.within("allclose"))?.all(..)?.item()
    }

    /// Whether the two are alike in all but their values, and a test holds for every pair of elements.
    #[track_caller]
    fn matches(&self, other: &Self, test: impl FnOnce(&Self, &Self) -> Result<Self>) -> bool {
        let kind = |tensor: &Self| (tensor.dtype(), tensor.device(), tensor.batch_dims().to_vec());
        let holds = || test(self, other)?.reveal_batch_dims().all(..)?.item::<bool>();
        self.shape() == other.shape()
            && kind(self) == kind(other)
            && crate::or_panic(holds().map_err(|error| error.within("eq")))
    }
}

/// Tensors are equal if their dtypes, shapes, devices and elements are. As with floats, NaN equals nothing.
///
/// # Panics
/// If the values cannot be read, as under `jit`.
impl PartialEq for Tensor {
    #[track_caller]
    fn eq(&self, other: &Self) -> bool {
        self.matches(other, |a, b| a.equal(b))
    }
}

impl approx::AbsDiffEq for Tensor {
    type Epsilon = f64;

    fn default_epsilon() -> f64 {
        f64::from(f32::EPSILON)
    }

    #[track_caller]
    fn abs_diff_eq(&self, other: &Self, epsilon: f64) -> bool {
        self.matches(other, |a, b| a.isclose(b, Tolerance::new(0.0, epsilon)))
    }
}

impl approx::RelativeEq for Tensor {
    fn default_max_relative() -> f64 {
        f64::from(f32::EPSILON)
    }

    #[track_caller]
    fn relative_eq(&self, other: &Self, epsilon: f64, max_relative: f64) -> bool {
        let relative = Tolerance::new(max_relative, 0.0);
        let absolute = Tolerance::new(0.0, epsilon);
        self.matches(other, |a, b| Ok(a.isclose(b, absolute)? | a.isclose(b, relative)? | b.isclose(a, relative)?))
    }
}

impl approx::UlpsEq for Tensor {
    fn default_max_ulps() -> u32 {
        4
    }

    /// Counts steps in the tensors' own dtype.
    #[track_caller]
    fn ulps_eq(&self, other: &Self, epsilon: f64, max_ulps: u32) -> bool {
        self.matches(other, |a, b| {
            let is_near = a.isclose(b, Tolerance::new(0.0, epsilon))?;
            let (dtype, read) = (a.dtype(), |tensor: &Self| tensor.reveal_batch_dims().read_bytes("ulps_eq"));
            let (own, others) = (read(a)?, read(b)?);
            let pairs = own.chunks_exact(dtype.size()).zip(others.chunks_exact(dtype.size()));
            let steps: Vec<bool> = pairs.map(|(a, b)| is_within_steps(dtype, [a, b], max_ulps)).collect();
            let is_near = is_near.reveal_batch_dims();
            Ok(a.device().make().tensor(steps)?.reshape(is_near.shape())? | is_near)
        })
    }
}

/// Whether two floats of one sign have at most `steps` between them: their bits count such steps.
fn is_within_steps(dtype: DType, elements: [&[u8]; 2], steps: u32) -> bool {
    let [a, b] = elements.map(|bytes| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
    let is_number = |bytes: &&[u8]| !Scalar::of_bytes(dtype, bytes).to_f64().is_nan();
    dtype.is_float() && elements.iter().all(is_number) && a.abs_diff(b) <= u64::from(steps)
}

/// Asserts that two tensors have one shape and close elements.
///
/// ```
/// xt::assert_close(&xt::tensor![2.0].sqrt().square(), &xt::tensor![2.0], xt::Tolerance::default());
/// ```
///
/// # Panics
/// If not, with the position and the values of the worst element.
#[track_caller]
pub fn assert_close(actual: &Tensor, expected: &Tensor, tolerance: Tolerance) {
    let (actual, expected) = (actual.reveal_batch_dims(), expected.reveal_batch_dims());
    assert!(actual.shape() == expected.shape(), "the shape is {:?}, not {:?}", actual.shape(), expected.shape());
    if let Some(mismatch) = crate::or_panic(worst_mismatch(&actual, &expected, tolerance)) {
        panic!("{mismatch}");
    }
}

fn worst_mismatch(actual: &Tensor, expected: &Tensor, tolerance: Tolerance) -> Result<Option<String>> {
    let is_close = actual.isclose(expected, tolerance)?;
    let wrong: i64 = is_close.logical_not().sum(..)?.item()?;
    if wrong == 0 {
        return Ok(None);
    }
    let [gap, _, b] = distance(actual, expected)?;
    let excess = gap - b.abs() * tolerance.relative;
    let worst: i64 = select(&is_close, f64::NEG_INFINITY, excess)?.argmax(..)?.item()?;
    let mut position = actual.shape().to_vec();
    position.iter_mut().rfold(worst as usize, |rest, size| {
        let len = std::mem::replace(size, rest % *size);
        rest / len
    });
    let at = |tensor: &Tensor| tensor.reshape(-1)?.index(crate::ix![worst]);
    let (got, wanted, total) = (at(actual)?, at(expected)?, actual.numel());
    Ok(Some(format!(
        "{wrong} of {total} elements are outside {tolerance:?}; the worst, at {position:?}, is {got}, not {wanted}"
    )))
}
