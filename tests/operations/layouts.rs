//! Broadcast and transposed operands take short ways, which give what their copies do.

use xt::Result;
use xt::prelude::*;

type Operation = fn(&Tensor) -> Result<Tensor>;

/// Small integers, whose sums are exact in any order.
fn numbers(dtype: DType, shape: &[usize]) -> Result<Tensor> {
    xt::make().seed(3).randint(shape, -4..5).map(|numbers| numbers.cast(dtype))
}

#[test]
fn a_broadcast_gives_what_its_copy_does() -> Result<()> {
    let operations: [Operation; 16] = [
        |x| Ok(x.abs() * x + 1),
        |x| x.sum(..),
        |x| x.sum(0),
        |x| x.sum([0, 2]),
        |x| x.sum(Keep([1, 2])),
        |x| x.sign().prod(1),
        |x| x.max([0, 1]),
        |x| x.all(2),
        |x| x.argmin(0),
        |x| x.argmax(2),
        |x| x.cumsum(1),
        |x| x.sort(0),
        |x| x.argsort_descending(2),
        |x| x.topk(3, 1),
        |x| x.argtopk(3, 0),
        |x| x.median(0),
    ];
    for shape in [[1, 30, 11], [9, 1, 11], [9, 30, 1], [1, 30, 1], [9, 1, 1]] {
        for dtype in [Float32, Float16, Int64, UInt8] {
            let x = numbers(dtype, &shape)?.broadcast_to([9, 30, 11])?;
            for (at, operation) in operations.iter().enumerate() {
                assert_eq!(operation(&x)?, operation(&x.contiguous()?)?, "operation {at} of {dtype} {shape:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_vast_broadcast_takes_the_time_of_what_it_repeats() -> Result<()> {
    let rows = 1usize << 30;
    let x = tensor![3i64, 1, 2].broadcast_to([rows, 3])?;
    assert_eq!((&x * 2).sum(0)?, tensor![6i64, 2, 4] * rows as i64);
    assert_eq!(x.argsort(1)?.max(0)?, tensor![1, 2, 0]);
    assert_eq!(x.argtopk(2, 0)?, tensor![[0, 0, 0], [1, 1, 1]]);
    Ok(())
}

#[test]
fn a_write_to_a_result_that_repeats_changes_one_place() -> Result<()> {
    let mut y = tensor![1.0, 4.0].broadcast_to([5000, 2])?.sqrt();
    y.assign(ix![7, 1], 0)?;
    y += 1;
    assert_eq!(y.sum(0)?, tensor![10_000.0, 14_998.0]);
    Ok(())
}

#[test]
fn narrow_joins_of_transposed_tensors_lie_in_their_order() -> Result<()> {
    let joins: [Operation; 4] = [
        |x| x.pad(&[[1, 2], [0, 3], [4, 0]], 7),
        |x| xt::concatenate([x, &x.index(ix![.., 1..])?, x], 1),
        |x| x.roll([2, -1], [0, 2]),
        |x| x.delete(2, 0),
    ];
    for (order, back) in [([2, 1, 0], [2, 1, 0]), ([1, 2, 0], [2, 0, 1]), ([0, 2, 1], [0, 2, 1])] {
        let x = numbers(Int32, &[6, 7, 5])?.permute(order)?;
        for join in joins {
            let joined = join(&x)?;
            assert_eq!(joined, join(&x.contiguous()?)?);
            assert!(joined.permute(back)?.is_contiguous());
        }
    }
    Ok(())
}

#[test]
fn picks_from_a_transposed_tensor_lie_in_its_order() -> Result<()> {
    let indices = tensor![9, 4, 0, -1, 4].index(ix![1..])?;
    for (order, back) in [([2, 1, 0], [2, 1, 0]), ([1, 2, 0], [2, 0, 1]), ([0, 2, 1], [0, 2, 1])] {
        let x = numbers(Int32, &[16, 27, 5])?.permute(order)?;
        for axis in 0..3 {
            let taken = x.take(&indices, axis)?;
            assert_eq!(taken, x.contiguous()?.take(&indices, axis)?);
            assert!(taken.permute(back)?.is_contiguous());
        }
    }
    Ok(())
}

#[test]
fn short_sides_are_transposed_and_stepped_through() -> Result<()> {
    for dtype in [UInt8, Int16, Int32, Int64] {
        for (rows, columns) in (2..19).flat_map(|short| [(short, 67), (67, short), (short, 2 * short + 1)]) {
            let x = xt::make().dtype(Int64).ndarange([rows, columns])?.cast(dtype);
            let at = |row: usize, column: usize| (row * columns + column) as i64;
            let turned = (0..columns).flat_map(|column| (0..rows).map(move |row| at(row, column)));
            assert_eq!(x.transpose().flatten(), xt::tensor(Vec::from_iter(turned)).cast(dtype));
            let evens = (0..rows).flat_map(|row| (0..columns).step_by(2).map(move |column| at(row, column)));
            let stepped = x.index(ix![.., ..;2])?.contiguous()?;
            assert_eq!(stepped.flatten(), xt::tensor(Vec::from_iter(evens)).cast(dtype));
        }
    }
    Ok(())
}

#[test]
fn many_tiny_parts_are_copied_in_order() -> Result<()> {
    let x = numbers(Float64, &[3, 2, 9001])?.transpose();
    let places = xt::make().dtype(Int64).ndarange([2 * 9001])?.floor_div(2)?;
    assert_eq!(x.repeat(2, 0)?, x.take(&places, 0)?);
    Ok(())
}

#[test]
fn tensors_with_their_axes_reversed_meet_others() -> Result<()> {
    for shape in [&[70, 5, 46][..], &[33, 90, 41], &[17, 900, 3], &[40, 6, 7, 9], &[150, 2, 1100]] {
        for dtype in [UInt8, Float32, Int64] {
            let reversed = Vec::from_iter(shape.iter().rev().copied());
            let (stored, other) = (numbers(dtype, &reversed)?, numbers(dtype, shape)?);
            let places = xt::make().dtype(Int64).ndarange(&reversed[..])?.transpose();
            let (x, copy) = (stored.transpose(), stored.flatten().take(&places, 0)?);
            let position = |at: usize| {
                let digits = reversed.iter().scan(at, |rest, &size| Some(std::mem::replace(rest, *rest / size) % size));
                digits.zip(&reversed).fold(0, |position, (digit, &size)| position * size + digit) as i64
            };
            assert_eq!(places.to_vec::<i64>()?, Vec::from_iter((0..x.numel()).map(position)));
            assert_eq!(x.contiguous()?, copy);
            assert_eq!(&x + &other, &copy + &other);
            for axis in 0..shape.len() {
                let centred = |x: &Tensor| Ok::<_, xt::Error>(x - (x * &other).max(Keep(axis))?);
                assert_eq!(centred(&x)?, centred(&copy)?, "{dtype} {shape:?} along {axis}");
            }
        }
    }
    Ok(())
}
