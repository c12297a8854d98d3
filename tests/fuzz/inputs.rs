//! Arguments that often suit a tensor, and often are wrong or extreme.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::sync::{LazyLock, Mutex};

use xt::prelude::*;
use xt::{Arg, Device, Hardware, Index, IntoAxes, Maker, Result, Scalar, Slice};
use xt_core::shape::Axes;

use crate::support::dice::Dice;
use crate::support::probe::Probe;

/// Summing a huge broadcast takes as long as its size says, so these devices refuse kernels with more work than this.
const MOST_WORK: usize = 1 << 20;

static DEVICES: LazyLock<[Device; 2]> =
    LazyLock::new(|| [Hardware::Cpu, Hardware::Gpu(0)].map(|hardware| Probe::limited(hardware, MOST_WORK).device()));

const HUGE: [usize; 10] =
    [1 << 20, 1 << 29, 1 << 31, (1 << 32) + 1, 1 << 40, 1 << 58, (1 << 60) - 1, 1 << 62, usize::MAX / 2, usize::MAX];

/// One program's source of choices.
pub struct Inputs<'a> {
    dice: Dice,
    /// Earlier operands and results.
    tensors: &'a Mutex<Vec<Tensor>>,
    log: RefCell<String>,
}

impl std::ops::Deref for Inputs<'_> {
    type Target = Dice;

    fn deref(&self) -> &Dice {
        &self.dice
    }
}

impl<'a> Inputs<'a> {
    pub fn new(seed: u64, tensors: &'a Mutex<Vec<Tensor>>) -> Self {
        Self { dice: Dice::new(seed), tensors, log: RefCell::default() }
    }

    /// Usually `usual` items, and sometimes a few, or more than any rank.
    pub fn list<T>(&self, usual: usize, item: impl FnMut(usize) -> T) -> Vec<T> {
        let len = if self.one_in(4) { self.pick(&[0, 1, 1, 2, 2, 3, 4, 64, 65]) } else { usual };
        (0..len).map(item).collect()
    }

    fn logged<T: Debug>(&self, value: T) -> T {
        write!(self.log.borrow_mut(), " {value:?}").unwrap();
        value
    }

    /// The arguments drawn since the last call.
    pub fn take_log(&self) -> String {
        self.log.take()
    }

    pub fn keep(&self, tensor: Tensor) {
        let mut tensors = self.tensors.lock().unwrap();
        tensors.insert(0, tensor);
        tensors.truncate(6);
    }

    fn any_size(&self) -> usize {
        if self.one_in(8) { self.pick(&HUGE) } else { self.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 17, 130]) }
    }

    fn any_integer(&self) -> isize {
        let size = self.any_size().min(isize::MAX as usize) as isize;
        if self.one_in(3) { -size - self.pick(&[0, 1]) } else { size }
    }

    pub fn size(&self) -> usize {
        self.logged(self.any_size())
    }

    pub fn integer(&self) -> isize {
        self.logged(self.any_integer())
    }

    pub fn float(&self) -> f64 {
        let extremes = [f64::NAN, f64::INFINITY, f64::MAX, 5e-324, 0.0, 1e-40, 65520.0, 3.5e38, 1e19, 29.9];
        let magnitude = self.pick(if self.one_in(3) { &extremes[..] } else { &[0.1, 0.25, 0.5, 1.0, 2.0, 3.0] });
        self.logged(if self.one_in(4) { -magnitude } else { magnitude })
    }

    pub fn scalar(&self) -> Scalar {
        let extremes = [i64::MIN.into(), i64::MAX.into(), u64::MAX.into(), 256, -129, 1 << 64, i128::MIN, i128::MAX];
        match self.below(7) {
            0 => self.logged(self.one_in(2)).into(),
            1 => Scalar::Int(self.logged(self.pick(&extremes))),
            2..5 => self.integer().into(),
            _ => self.float().into(),
        }
    }

    pub fn dtype(&self) -> DType {
        self.logged(self.pick(&DType::ALL))
    }

    pub fn device(&self) -> Device {
        self.logged(DEVICES[usize::from(self.one_in(2))])
    }

    pub fn axis(&self, x: &Tensor) -> isize {
        let rank = x.ndim();
        self.logged(if self.one_in(8) { self.any_integer() } else { self.below(2 * rank) as isize - rank as isize })
    }

    pub fn axes(&self, x: &Tensor) -> Axes {
        let axes = match self.below(4) {
            0 => self.logged(..).into_axes(),
            1 => self.list(2, |_| self.axis(x)).into_axes(),
            _ => self.axis(x).into_axes(),
        };
        if self.one_in(4) { Keep(axes).into_axes() } else { axes }
    }

    /// Sizes, most of which are the tensor's own.
    pub fn shape(&self, x: &Tensor) -> Vec<isize> {
        let size = |axis: usize| match x.shape().get(axis) {
            Some(&size) if !self.one_in(4) => size as isize,
            _ if axis > 4 => 1,
            _ if self.one_in(4) => self.pick(&[-1, -1, -2, isize::MIN]),
            _ => self.any_size() as isize,
        };
        self.logged(self.list(x.ndim(), size))
    }

    pub fn maker(&self) -> Maker {
        let maker = DEVICES[0].make().seed(self.seed);
        let maker = if self.one_in(6) { maker.batch_dims(self.list(1, |_| self.integer())) } else { maker };
        let maker = if self.one_in(10) { maker.requiring_grad() } else { maker };
        if self.one_in(2) { maker.dtype(self.dtype()) } else { maker }
    }

    /// A tensor of a shape. The large axes of a large one repeat one element.
    fn of_shape(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let mut room = 40_000;
        let stored = Vec::from_iter(shape.iter().map(|&size| {
            let size = if size > room || self.one_in(12) { size.min(1) } else { size };
            room /= size.max(1);
            size
        }));
        let make = DEVICES[usize::from(self.one_in(40))].make().seed(self.below(100) as u64);
        let values = match self.below(6) {
            0 => make.dtype(Float64).full(stored, self.float())?,
            1 | 2 => make.randint(stored, 0..2)?,
            3 => make.randint(stored, -3..4)?.flip(..)?,
            _ => make.uniform(stored, 0.0, 3.0)?,
        };
        values.cast(dtype).broadcast_to(shape)
    }

    fn fresh(&self, is_float: bool) -> Result<Tensor> {
        let shape = match self.below(24) {
            0 => Vec::from_iter((0..self.pick(&[63, 64])).map(|_| if self.one_in(20) { self.below(4) } else { 1 })),
            1 => vec![self.pick(&[2, 6, 7]); self.pick(&[7, 10, 20, 40])],
            2 => self.pick(&[&[20_000][..], &[150, 150], &[3, 9000]]).to_vec(),
            3 | 4 => Vec::from_iter((0..3).map(|_| if self.one_in(2) { self.pick(&HUGE) } else { self.below(2) })),
            _ => Vec::from_iter((0..self.pick(&[0, 1, 1, 1, 2, 2, 2, 3, 3, 4])).map(|_| self.any_size())),
        };
        let tensor = self.of_shape(&shape, self.pick(&DType::ALL[if is_float { 9 } else { 0 }..]))?;
        let tensor = if self.one_in(5) { tensor.transpose() } else { tensor };
        let tensor = if self.one_in(2) { tensor.clone().computed().unwrap_or(tensor) } else { tensor };
        if self.one_in(15) { tensor.hide_batch_dims(1) } else { Ok(tensor) }
    }

    fn described(&self, tensor: Tensor) -> Tensor {
        self.logged((tensor.dtype(), tensor.batch_dims(), tensor.shape(), tensor.device()));
        tensor
    }

    /// The tensor that a call is about: an earlier result, or a new one.
    pub fn subject(&self, is_float: bool) -> Tensor {
        let earlier = self.tensors.lock().unwrap().get(self.below(10)).cloned();
        let earlier = earlier.filter(|tensor| !is_float || tensor.dtype().is_float());
        self.described(
            earlier.unwrap_or_else(|| std::iter::repeat_with(|| self.fresh(is_float)).flatten().next().unwrap()),
        )
    }

    /// The same values, often in memory that nothing else holds, so that work may be done in place.
    pub fn owned(&self, x: &Tensor) -> Tensor {
        let copy = || xt::mul(x, true)?.computed()?.flip(if self.one_in(4) { self.axes(x) } else { ().into_axes() });
        if self.one_in(3) { x.clone() } else { copy().unwrap_or_else(|_| x.clone()) }
    }

    /// A second operand: the first itself, one of its shape or of a part of that, or any.
    pub fn other(&self, x: &Tensor) -> Tensor {
        self.beside(x, self.pick(&[x.dtype(), x.dtype(), self.pick(&DType::ALL)]))
    }

    pub fn mask(&self, x: &Tensor) -> Tensor {
        self.beside(x, Bool)
    }

    pub fn indices(&self, x: &Tensor) -> Tensor {
        self.beside(x, self.pick(&[Int64, Int64, Int8, UInt64]))
    }

    fn beside(&self, x: &Tensor, dtype: DType) -> Tensor {
        let (before, after) = x.shape().split_at(self.below(x.ndim() + 1));
        let suited = match self.below(9) {
            0 => Ok(x.cast(dtype)),
            1 => Ok(x.transpose().cast(dtype)),
            2 => self.of_shape(before, dtype),
            3 => self.of_shape(after, dtype),
            4 => self.of_shape(&[self.any_size()], dtype),
            5..8 => self.of_shape(x.shape(), dtype),
            _ => return self.subject(false),
        };
        self.described(suited.unwrap_or_else(|_| x.clone()))
    }

    pub fn arg(&self, x: &Tensor) -> Arg<'static> {
        if self.one_in(3) { self.scalar().into() } else { self.other(x).into() }
    }

    pub fn item(&self, x: &Tensor) -> Index {
        let bound = || self.one_in(2).then(|| self.any_integer());
        match self.below(9) {
            0 => self.logged(Index::NewAxis),
            1 => self.logged(Index::Ellipsis),
            2 | 3 => self.integer().into(),
            4 => self.mask(x).into(),
            5 | 6 => self.indices(x).into(),
            _ => self.logged(Slice { start: bound(), stop: bound(), step: bound().unwrap_or(1) }).into(),
        }
    }

    pub fn index(&self, x: &Tensor) -> Vec<Index> {
        self.list(1 + self.below(x.ndim().min(3)), |_| self.item(x))
    }

    /// A specification for `einsum` of these operands, sometimes with a stray character.
    pub fn spec(&self, ranks: &[usize]) -> String {
        let term = |rank: usize| -> String {
            let strays = ["é", ".", ",", "->", "1"];
            let letter = |_| self.pick(if self.one_in(30) { &strays[..] } else { &["i", "j", "k", "Z"] });
            let spread = if rank > 4 || self.one_in(4) { "..." } else { "" };
            (0..if spread.is_empty() { rank } else { self.below(3) }).map(letter).chain([spread]).collect()
        };
        let inputs = Vec::from_iter(ranks.iter().map(|&rank| term(rank))).join(",");
        self.logged(if self.one_in(2) { inputs } else { format!("{inputs}->{}", term(self.below(3))) })
    }
}
