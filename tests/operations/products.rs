//! Matrix products of every kind of shape agree with ndarray's.

use proptest::prelude::*;
use xt::ndarray::ArrayView2;
use xt::prelude::*;
use xt::{Scalar, cpu};
use xt_testdata::strategies::{Layout, Sample, Values, dtype, for_all, layout, noise, shape};

use crate::oracle::*;

/// Two operands of small integers, and their product. An operand that is `shared` has one matrix for the whole batch.
fn product(
    dtype: DType,
    batch: usize,
    sizes: &[usize],
    shared: [bool; 2],
    layouts: [Layout; 2],
) -> ([Sample; 2], Vec<Scalar>) {
    let operands = [0, 1].map(|side| {
        let shape = [batch, sizes[side], sizes[side + 1]];
        layouts[side].sample(cpu(), dtype, &shape[usize::from(shared[side])..], Values::Small)
    });
    // The low 16 bits, signed, are the small integer again, or for bytes one that wraps to the same result.
    let numbers =
        [0, 1].map(|side| Vec::from_iter(operands[side].elements.iter().map(|&x| f64::from(integer(x) as i16))));
    let matrix = |side: usize, at: usize| {
        let start = if shared[side] { 0 } else { at * sizes[side] * sizes[side + 1] };
        ArrayView2::from_shape((sizes[side], sizes[side + 1]), &numbers[side][start..]).unwrap()
    };
    let products = (0..if shared == [true; 2] { 1 } else { batch }).map(|at| matrix(0, at).dot(&matrix(1, at)));
    (operands, products.flatten().map(|total| Scalar::Int(total as i128)).collect())
}

#[test]
fn matrices() {
    let inputs = (
        dtype(),
        prop_oneof![
            shape(3..=3, 300_000),
            prop::collection::vec(1..150usize, 3),
            (1..20usize, 250..9000usize, 1..20usize).prop_map(|(m, k, n)| vec![m, k, n])
        ],
        [layout(), layout()],
    );
    for_all(64, inputs, |(dtype, sizes, layouts)| {
        prop_assume!(dtype != Bool);
        let ([a, b], expected) = product(dtype, 1, &sizes, [true; 2], layouts);
        check("matmul of views", a.view.matmul(&b.view), &expected, Match::Value);
        check("matmul of copies", a.copy.matmul(&b.copy), &expected, Match::Value);
        check(
            "einsum",
            xt::einsum("ik,kj->ji", [&a.view, &b.view]).map(|result| result.transpose()),
            &expected,
            Match::Value,
        );
        Ok(())
    });
}

#[test]
fn batches() {
    let inputs = (dtype(), shape(4..=4, 200_000), any::<[bool; 2]>(), [layout(), layout()]);
    for_all(64, inputs, |(dtype, sizes, shared, layouts)| {
        prop_assume!(dtype != Bool && sizes[0] < 3000 && sizes.iter().all(|&size| size > 0));
        let ([a, b], expected) = product(dtype, sizes[0], &sizes[1..], shared, layouts);
        check("matmul of views", a.view.matmul(&b.view), &expected, Match::Value);
        check("matmul of copies", a.copy.matmul(&b.copy), &expected, Match::Value);
        Ok(())
    });
}

#[test]
fn vectors() {
    let inputs = (dtype(), shape(2..=2, LIMIT), any::<bool>(), [layout(), layout()]);
    for_all(64, inputs, |(dtype, sizes, is_left, layouts)| {
        prop_assume!(dtype != Bool);
        let sizes = if is_left { [1, sizes[0], sizes[1]] } else { [sizes[0], sizes[1], 1] };
        let ([a, b], expected) = product(dtype, 1, &sizes, [true; 2], layouts);
        let result = if is_left { a.view.squeeze(0)?.matmul(&b.view) } else { a.view.matmul(&b.view.squeeze(1)?) };
        check("matmul", result, &expected, Match::Value);
        Ok(())
    });
}

/// Too large for a plain product to be quick, so both sides are multiplied by a random vector (Freivalds' check).
#[test]
fn matrices_of_many_blocks() {
    let sizes = prop_oneof![
        [60..600usize, 60..600, 60..600],
        [1..40usize, 8100..17_000, 1..40],
        [1..300usize, 1..300, 1000..2200]
    ];
    let inputs = (prop::sample::select(vec![Float32, Float64, Int32, Int64]), sizes, [layout(), layout()]);
    for_all(10, inputs, |(dtype, [m, k, n], layouts)| {
        let a = layouts[0].sample(cpu(), dtype, &[m, k], Values::Small);
        let b = layouts[1].sample(cpu(), dtype, &[k, n], Values::Small);
        let times = |matrix: &[Scalar], vector: &[i128]| -> Vec<i128> {
            matrix.chunks(vector.len()).map(|row| row.iter().zip(vector).map(|(&x, y)| integer(x) * y).sum()).collect()
        };
        let probe: Vec<i128> = (0..n).map(|at| noise(1, at).into()).collect();
        let result = elements(&a.view.matmul(&b.view)?);
        prop_assert!(times(&result, &probe) == times(&a.elements, &times(&b.elements, &probe)));
        Ok(())
    });
}

#[test]
fn a_transposed_left_factor_with_many_blocks_of_columns() -> xt::Result<()> {
    let digits = |shape: [usize; 2]| xt::make().seed(3).randint(shape, 0..10).map(|digits| digits.cast(Float64));
    let (a, b) = (digits([700, 203])?.transpose(), digits([700, 611])?);
    assert_eq!(a.matmul(&b)?, a.contiguous()?.matmul(&b)?);
    Ok(())
}

#[test]
fn shapes_that_have_a_method_of_their_own() {
    let short_rows = (1..20).chain([63, 128]).map(|k| [41, k, 1]);
    let narrow = [[1, 203, 131], [5, 19, 1003], [1003, 21, 1], [3001, 25, 7], [9, 301, 263], [13_000, 7, 1]];
    let streamed = [[1, 101, 523], [1, 8300, 259]];
    let (long_dots, few_terms) = ([[3, 1000, 4], [5, 9001, 7]], [[101, 3, 1500], [53, 20, 2500]]);
    let few_columns = (2..10).flat_map(|n| [[19, 700 + n, n], [n, 333, 37]]);
    let inputs =
        || (prop::sample::select(vec![Float32, Float64, Float16, BFloat16, Int8, UInt16]), [layout(), layout()]);
    for sizes in short_rows.chain(narrow).chain(streamed).chain(long_dots).chain(few_terms).chain(few_columns) {
        for_all(6, inputs(), |(dtype, layouts)| {
            let ([a, b], expected) = product(dtype, 1, &sizes, [true; 2], layouts);
            let by_columns = |matrix: &Tensor| matrix.transpose().contiguous().unwrap().transpose();
            check("matmul of views", a.view.matmul(&b.view), &expected, Match::Value);
            check("matmul of copies", a.copy.matmul(&b.copy), &expected, Match::Value);
            check("matmul of rows and columns", a.copy.matmul(&by_columns(&b.copy)), &expected, Match::Value);
            check("matmul of columns", by_columns(&a.copy).matmul(&by_columns(&b.copy)), &expected, Match::Value);
            Ok(())
        });
    }
}

#[test]
fn batches_of_tiny_matrices() {
    let side = || prop_oneof![1..5usize, 1..34usize, 1..100usize];
    let inputs = (dtype(), 1..400usize, [side(), side(), side()], any::<[bool; 2]>(), [layout(), layout()]);
    for_all(160, inputs, |(dtype, batch, sizes, shared, layouts)| {
        prop_assume!(dtype != Bool);
        let ([a, b], expected) = product(
            dtype,
            batch.min(20_000 / (sizes[0] * sizes[1].max(sizes[2])).max(sizes[1] * sizes[2])),
            &sizes,
            shared,
            layouts,
        );
        check("matmul of views", a.view.matmul(&b.view), &expected, Match::Value);
        Ok(())
    });
}

#[test]
fn a_dot_product_of_narrow_integers_wraps() -> xt::Result<()> {
    let bytes = xt::tensor(vec![201u8; 100_001]);
    assert_eq!(bytes.matmul(&bytes)?, xt::tensor((201u64 * 201 * 100_001) as u8));
    Ok(())
}

#[test]
fn einsum_of_matching_rows_is_a_batch_of_dot_products() {
    for_all(32, (dtype(), 1..40usize, 1..300usize, [layout(), layout()]), |(dtype, batch, len, layouts)| {
        prop_assume!(dtype != Bool);
        let ([a, b], expected) = product(dtype, batch, &[1, len, 1], [false; 2], layouts);
        let result = xt::einsum("ij,ij->i", [a.view.squeeze(1)?, b.view.squeeze(2)?])?;
        prop_assert_eq!(result.dtype(), dtype);
        check("einsum", Ok(result), &expected, Match::Value);
        Ok(())
    });
}
