//! Products, diagonals and triangles.

use super::rearrange::Blocks;
use crate::layout::{Span, Window};
use crate::op::{Op, Reduction, View, Write};
use crate::shape::{broadcast_shapes, check_size, count, joined};
use crate::tensor::{apply, apply_shaped};
use crate::{DType, Result, Tensor, concatenate, ensure, error, select};

/// With fewer, to cut a matrix takes longer than to go over all of it.
const MANY_ELEMENTS: usize = 16 << 10;

impl Tensor {
    /// Multiplies matrices, broadcasting over leading axes. A vector is a row on the left and a column on the right.
    ///
    /// ```
    /// let a = xt::tensor![[1, 2], [3, 4]];
    /// assert_eq!(a.matmul(&a)?, xt::tensor![[7, 10], [15, 22]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the inner sizes differ, the leading axes do not broadcast, or either tensor has rank 0.
    #[doc(alias("dot", "mm", "bmm"))]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let (a, b) = (self.shape(), other.shape());
        ensure!(
            !a.is_empty() && !b.is_empty(),
            Shape,
            "matmul",
            "cannot multiply {a:?} by {b:?}: one has rank 0; use `*`"
        );
        let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
        let (inner, columns) = (a[a.len() - 1], &b_matrix[1..]);
        if inner != b_matrix[0] {
            let hint = if columns == [inner] { "; is the second one transposed?" } else { "" };
            let cause = format!("the inner sizes {inner} and {} differ{hint}", b_matrix[0]);
            return Err(error!(Shape, "matmul", "cannot multiply {a:?} by {b:?}: {cause}"));
        }
        let dtype = self.dtype().promote(other.dtype());
        if dtype == DType::Bool {
            return self.to_dtype(DType::Int64)?.matmul(other)?.to_dtype(dtype);
        }
        if self.dtype() != other.dtype() {
            return self.to_dtype(dtype)?.matmul(&other.to_dtype(dtype)?);
        }
        if (a.len(), b.len()) == (1, 1) && (dtype.size() < 4 || !self.levels.is_empty() && !other.levels.is_empty()) {
            return self.dots(other);
        }
        if (a.len(), b.len()) == (2, 2) {
            return apply_shaped(Op::MatMul, [self, other], &[a[0], b[1]]);
        }
        let right = other.reshaped(&joined(&[b_batch, &[inner, count(columns)]]))?;
        if b_batch.is_empty() {
            // One product of tall matrices, whose gradient is one product too.
            let rows = &a[..a.len() - 1];
            return apply(Op::MatMul, &[&self.reshaped(&[count(rows), inner])?, &right])?
                .into_shape(&joined(&[rows, columns]));
        }
        let (a_batch, rows) = a[..a.len() - 1].split_at(a.len().saturating_sub(2));
        let apart = |_| error!(Shape, "matmul", "cannot multiply {a:?} by {b:?}: the leading axes do not broadcast");
        let batch = broadcast_shapes("matmul", a_batch, b_batch).map_err(apart)?;
        let left = self.expanded("matmul", &joined(&[&batch, &[count(rows), inner]]))?;
        let right = right.expanded("matmul", &joined(&[&batch, b_matrix]))?;
        let is_dots = count(rows) == 1 && count(columns) == 1;
        let product = if is_dots { left.dots(&right.swapaxes(-1, -2)?) } else { apply(Op::MatMul, &[&left, &right]) };
        product?.into_shape(&joined(&[&batch, rows, columns]))
    }

    /// The dot products of matching rows, as one fused sum. `MatMul` would take them one by one, and would store 8- and
    /// 16-bit factors widened.
    #[inline(never)]
    fn dots(&self, other: &Self) -> Result<Self> {
        let (dtype, last) = (self.dtype(), self.ndim() - 1);
        let wide = if dtype.is_integer() && dtype.size() < 4 { DType::Int32 } else { dtype.widened() };
        let terms = crate::mul(self.to_dtype(wide)?, other).map_err(|error| error.within("matmul"))?;
        apply_shaped(Op::Reduce(Reduction::Sum, last..last + 1), [&terms], &self.shape()[..last])?.to_dtype(dtype)
    }

    /// The Kronecker product: a copy of `other` for each element, scaled by it.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 10].kron(&xt::tensor![2, 3])?, xt::tensor![2, 3, 20, 30]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result is too large.
    pub fn kron(&self, other: &Self) -> Result<Self> {
        let blocks = Blocks::new("kron", self.shape(), other.shape(), self.dtype().promote(other.dtype()))?;
        crate::mul(self.reshaped(&blocks.outer)?, other.reshaped(&blocks.inner)?)?.into_shape(&blocks.merged)
    }

    /// The `k`-th diagonal of the last two axes, as one axis. A positive `k` is above the main diagonal.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2, 3], [4, 5, 6]].diagonal(1)?, xt::tensor![2, 6]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rank is less than 2.
    pub fn diagonal(&self, k: isize) -> Result<Self> {
        self.matrix_shape("diagonal")?;
        self.viewed(View::Diagonal(k))
    }

    /// The sum of the `k`-th diagonal of the last two axes.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].trace(0)?, xt::scalar(5));
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rank is less than 2.
    pub fn trace(&self, k: isize) -> Result<Self> {
        self.diagonal(k).map_err(|error| error.within("trace"))?.sum(-1)
    }

    /// Makes a vector the `k`-th diagonal of a square matrix, or zeroes all of a matrix but that diagonal.
    ///
    /// ```
    /// assert_eq!(xt::tensor![1, 2].diag(0)?, xt::tensor![[1, 0], [0, 2]]);
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].diag(1)?, xt::tensor![[0, 2], [0, 0]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rank is not 1 or 2, or the result is too large.
    pub fn diag(&self, k: isize) -> Result<Self> {
        let (rows, columns, values) = match *self.shape() {
            [len] => (len.saturating_add(k.unsigned_abs()), len.saturating_add(k.unsigned_abs()), self.clone()),
            [rows, columns] => (rows, columns, self.diagonal(k)?),
            ref shape => return Err(error!(Shape, "diag", "needs a vector or a matrix, but the shape is {shape:?}")),
        };
        values.on_diagonal("diag", rows, columns, k)
    }

    /// The matrix of zeros with this vector as its `k`-th diagonal.
    pub(super) fn on_diagonal(&self, name: &'static str, rows: usize, columns: usize, k: isize) -> Result<Self> {
        check_size(name, &[rows, columns], self.dtype())?;
        let write = Op::WriteSlice(Write::Set, [Span::diagonal(rows, columns, k)].into_iter().collect());
        apply(write, &[&self.constant(0, self.dtype(), &[rows * columns]), self])?.into_shape(&[rows, columns])
    }

    /// Zeroes the elements below the `k`-th diagonal of the last two axes.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].triu(0)?, xt::tensor![[1, 2], [0, 4]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rank is less than 2.
    pub fn triu(&self, k: isize) -> Result<Self> {
        self.triangle("triu", k, [false, true])
    }

    /// Zeroes the elements above the `k`-th diagonal of the last two axes.
    ///
    /// ```
    /// assert_eq!(xt::tensor![[1, 2], [3, 4]].tril(-1)?, xt::tensor![[0, 0], [3, 0]]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rank is less than 2.
    pub fn tril(&self, k: isize) -> Result<Self> {
        self.triangle("tril", k.saturating_add(1), [true, false])
    }

    /// Keeps or zeroes whole diagonals. `is_kept` is for those below the `k`th, and for the others.
    fn triangle(&self, name: &'static str, k: isize, is_kept: [bool; 2]) -> Result<Self> {
        let [rows, columns] = self.matrix_shape(name)?;
        if self.numel() == 0 {
            return Ok(self.clone());
        }
        let k = k.clamp(1 - rows as isize, columns as isize);
        // The last rows of a tall matrix are all below the diagonal, and the last columns of a wide one all above.
        for (side, size, crossed) in [(0, rows, columns as isize - k), (1, columns, rows as isize - 1 + k)] {
            let (axis, crossed) = (self.ndim() - 2 + side, crossed.max(1) as usize);
            if self.numel() >= MANY_ELEMENTS && 3 * crossed <= size {
                let head = self.slice_axis(axis, Span::new(0, crossed))?.triangle(name, k, is_kept)?;
                let rest = self.slice_axis(axis, Span::new(crossed, size - crossed))?;
                let rest = if is_kept[side] { rest } else { self.constant(0, self.dtype(), rest.shape()) };
                return concatenate([head, rest], axis);
            }
        }
        // Each row of the mask is a window on one flag for each diagonal.
        let below = (k + rows as isize - 1) as usize;
        let flags = |side: usize, count: usize| self.constant(is_kept[side], DType::Bool, &[count]);
        let diagonals = concatenate([flags(0, below), flags(1, rows + columns - 1 - below)], 0)?;
        let windows = diagonals.viewed(View::Window(Window { axis: 0, size: rows, step: 1, dilation: 1 }))?;
        select(&windows.slice_axis(0, Span { start: rows - 1, len: rows, step: -1 })?, self, false)
    }

    fn matrix_shape(&self, name: &'static str) -> Result<[usize; 2]> {
        let shape = self.shape();
        let lacking = || error!(Shape, name, "needs rank 2 or more, but the shape is {shape:?}");
        shape.last_chunk().copied().ok_or_else(lacking)
    }
}
