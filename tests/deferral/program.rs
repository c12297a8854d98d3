//! Random programs over tensors whose shapes all broadcast to one.

use proptest::prelude::*;
use proptest::sample::select;
use xt::Result;
use xt::prelude::*;

/// Rows that are short, long and too long to fuse, few and many, and sizes that do and do not fill vectors.
const SHAPES: [[usize; 3]; 9] = [
    [1, 160, 160],
    [3, 97, 97],
    [8, 64, 64],
    [33, 33, 33],
    [2, 3001, 5],
    [5, 7, 1031],
    [1, 2, 33_000],
    [700, 16, 3],
    [4, 300, 257],
];

const DTYPES: [DType; 13] =
    [Float32, Float32, Float32, Float32, Float64, Float16, BFloat16, BFloat16, Int32, Int64, UInt8, Int16, Bool];

/// The inputs' shape and dtypes, and what is done with them.
#[derive(Clone, Debug)]
pub struct Program {
    shape: [usize; 3],
    dtypes: [DType; 4],
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
struct Step {
    kind: Kind,
    /// Picks among the operations of the kind.
    variant: usize,
    /// The operands, counted back from the latest value.
    operands: [usize; 3],
    /// One bit for each axis.
    axes: usize,
    /// Whether the first operand is given away, so that its memory may be reused.
    consumes: bool,
    is_read: bool,
    is_kept: bool,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Unary,
    Binary,
    Scalar,
    Select,
    Cast,
    View,
    Reduce,
    Rows,
    Heavy,
    Write,
}

/// Whether a run reads the values that the program says to read along the way.
#[derive(Clone, Copy, PartialEq)]
pub enum Reads {
    Marked,
    None,
}

pub fn programs() -> impl Strategy<Value = Program> {
    use Kind::*;
    let kinds = vec![
        Unary, Unary, Binary, Binary, Binary, Binary, Scalar, Select, Cast, View, View, Reduce, Reduce, Rows, Heavy,
        Write,
    ];
    let back = || prop_oneof![2 => Just(0), 2 => 0..4usize, 1 => 0..24usize];
    let flags = (prop::bool::weighted(0.3), prop::bool::weighted(0.06), prop::bool::weighted(0.25));
    let step = (select(kinds), 0..5040usize, [back(), back(), back()], 1..8usize, flags).prop_map(
        |(kind, variant, operands, axes, (consumes, is_read, is_kept))| Step {
            kind,
            variant,
            operands,
            axes,
            consumes,
            is_read,
            is_kept,
        },
    );
    (select(&SHAPES[..]), prop::array::uniform4(select(&DTYPES[..])), prop::collection::vec(step, 1..30))
        .prop_map(|(shape, dtypes, steps)| Program { shape, dtypes, steps })
}

impl Program {
    /// A column, a row, a tensor in column-major order and one in row-major order.
    pub fn inputs(&self) -> Result<Vec<Tensor>> {
        let [a, b, c] = self.shape;
        let draw = |at: usize, shape: [usize; 3]| {
            (3 * crate::support::device().make().seed(at as u64).randn(shape)?).cast(self.dtypes[at]).computed()
        };
        Ok(vec![draw(0, [a, b, 1])?, draw(1, [1, 1, c])?, draw(2, [c, b, a])?.transpose(), draw(3, self.shape)?])
    }

    /// The kept values, and the last one.
    pub fn run(&self, mut values: Vec<Tensor>, reads: Reads) -> Result<Vec<Tensor>> {
        let mut kept = Vec::new();
        for step in &self.steps {
            let [first, second, third] = step.operands.map(|back| values.len() - 1 - back % values.len());
            let (y, z) = (values[second].clone(), values[third].clone());
            let x = if step.consumes && values.len() > 2 { values.remove(first) } else { values[first].clone() };
            let value = step.apply(x, y, z, self.shape)?;
            if step.is_read && reads == Reads::Marked {
                value.compute()?;
            }
            kept.extend(step.is_kept.then(|| value.clone()));
            values.push(value);
        }
        kept.extend(values.pop());
        Ok(kept)
    }
}

fn number(x: Tensor) -> Tensor {
    if x.dtype() == Bool { x.cast(Int8) } else { x }
}

impl Step {
    fn apply(&self, x: Tensor, y: Tensor, z: Tensor, shape: [usize; 3]) -> Result<Tensor> {
        let axes: Vec<usize> = (0..3).filter(|axis| self.axes >> axis & 1 == 1).collect();
        let (axis, all) = (axes[axes.len() - 1], Keep(&axes[..]));
        let whole = |x: &Tensor| x.broadcast_to(shape);
        Ok(match self.kind {
            Kind::Unary => match (self.variant % 10, number(x)) {
                (0, x) => -x,
                (1, x) => x.abs().sqrt(),
                (2, x) => x.tanh(),
                (3, x) => x.sin().exp(),
                (4, x) => x.relu(),
                (5, x) => x.sigmoid(),
                (6, x) => x.square().abs().log1p(),
                (7, x) => x.floor(),
                (8, x) => x.gelu(),
                (_, x) => x.clip(1, 2)?,
            },
            Kind::Binary => match self.variant % 10 {
                0 | 1 => x + y,
                2 => number(x) - &y,
                3 => &x * &y,
                4 => x * y + z,
                5 => x / (number(y).abs() + 1.0),
                6 => x.maximum(y)?,
                7 => x.less(&y)?,
                8 => number(x) % (number(y).abs() + 1),
                _ => x.atan2(y)?,
            },
            Kind::Scalar => match self.variant % 5 {
                0 => x + 1,
                1 => x / 3,
                2 => 0.3 * x,
                3 => &x + x.make_like().dtype(Float32).seed(self.variant as u64).rand(shape)?,
                _ => &x - whole(&x)?.cast(Int32).ndarange_like() % 7,
            },
            Kind::Select => xt::select(&x.greater(0)?, y, &z)?,
            Kind::Cast => x.cast(DTYPES[self.variant % DTYPES.len()]),
            Kind::View => match self.variant % 7 {
                0 => x.flip(&axes[..])?,
                1 => whole(&x)?,
                2 => x.index(ix![.., -1.., ..])?,
                3 => x.transpose().reshape(x.shape())?,
                4 => (x.flatten() * 2).reshape(x.shape())?,
                5 if shape[1] == shape[2] => x.swapaxes(1, 2)?,
                _ => xt::concatenate([x.index(ix![..., 1..;2])? * 2, x.index(ix![..., ..;2])?], -1)?,
            },
            Kind::Reduce => match self.variant % 9 {
                0 | 1 => x.sum(all)?,
                2 => x.mean(all)?,
                3 => x.max(all)?,
                4 => x.min(all)?,
                5 => x.cos().prod(all)?,
                6 => x.any(all)?,
                7 => x.logsumexp(all)?,
                _ => whole(&x)?.frobenius_norm(all)?,
            },
            Kind::Rows => match (self.variant % 6, whole(&number(x))?) {
                (0, x) => (&x - x.mean(Keep(-1))?) * (x.var(Keep(-1))? + 1e-3).rsqrt() * y + z,
                (1, x) => {
                    let weights = (&x - x.max(Keep(-1))?).exp();
                    &weights / weights.sum(Keep(-1))?
                }
                (2, x) => x.softmax(axis)?,
                (3, x) => x.log_softmax(-1)?,
                (4, x) => (&x * y).sum(Keep([1, 2]))? + x,
                (_, x) => x.equal(x.max(all)?)?,
            },
            Kind::Heavy => match (self.variant % 5, whole(&number(x))?) {
                (0, x) => x.matmul(&whole(&y)?.index(ix![.., ..1, ..])?.swapaxes(1, 2)?)?,
                (1, x) if shape[1] == shape[2] => x.matmul(&whole(&y)?)?,
                (2, x) => x.cumsum(axis)?,
                (3, x) => x.take_along_axis(&whole(&y)?.argmax(Keep(axis))?, axis)?,
                (_, x) => x.sort(axis)?,
            },
            Kind::Write => {
                let mut target = if x.shape() == shape { x } else { whole(&x)? };
                match self.variant % 4 {
                    0 => target.assign(ix![..., ..;2], whole(&y)?.index(ix![..., ..;2])?)?,
                    1 => target.assign(ix![.., -1], 1)?,
                    2 => target.assign(ix![.., ..;-1], y)?,
                    _ => target += y.cast(target.dtype()),
                }
                target
            }
        })
    }
}
