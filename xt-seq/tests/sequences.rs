//! Sequences with nothing but `xt-core` and `xt-cpu`. The conformance cases cover the conversions' values.

use xt_core::{DType, ErrorKind, Maker, Result, Tensor, ix, jit, vmap};
use xt_seq::*;

fn make() -> Maker {
    xt_cpu::cpu().make()
}

fn ragged(lengths: &[usize], dtype: DType) -> Vec<Tensor> {
    let sequence = |(at, &length)| make().seed(at as u64).randint([length, 2], 0..3).unwrap().cast(dtype);
    lengths.iter().enumerate().map(sequence).collect()
}

#[test]
fn every_dtype_survives_each_round_trip() -> Result<()> {
    use DType::*;
    for dtype in [Bool, UInt8, UInt16, UInt32, UInt64, Int8, Int16, Int32, Int64, Float16, BFloat16, Float32, Float64] {
        let sequences = ragged(&[2, 5, 1, 5, 3], dtype);
        let packed = pack_sequence_unsorted(&sequences)?;
        assert_eq!((packed.sorted_indices(), packed.batch_sizes()), (&[1, 3, 4, 0, 2][..], &[5, 4, 3, 2, 2][..]));
        assert_eq!(unpack_sequence(&packed)?, sequences);
        for padding in [Padding::default(), Padding::BATCH_FIRST.value(1).total_length(7)] {
            let (padded, lengths) = pad_packed_sequence(&packed, padding)?;
            assert!(padded.is_contiguous() && padded.dtype() == dtype);
            assert_eq!(padded, pad_sequence(&sequences, padding)?);
            assert_eq!(pack_padded_sequence_unsorted(&padded, &lengths, padding.layout)?, packed);
        }
    }
    Ok(())
}

#[test]
fn the_number_of_kernels_does_not_grow_with_the_batch() {
    let kernels = |batch: usize| {
        let long = |at: usize| make().seed(1).rand([20 + at % 7, 128]).unwrap().computed().unwrap();
        let sequences = Vec::from_iter((0..batch).map(long));
        let round_trip = || pad_packed_sequence(&pack_sequence_unsorted(&sequences)?, Padding::default())?.0.compute();
        let (outcome, report) = xt_core::observe(round_trip);
        outcome.unwrap();
        report.kernels().len()
    };
    assert!(kernels(16) <= 6);
    assert_eq!(kernels(16), kernels(64));
}

#[test]
fn a_scan_equals_a_loop_over_each_sequence() -> Result<()> {
    let sequences = ragged(&[2, 5, 1, 5, 3], DType::Int64);
    let initial = (make().seed(9).randint([5, 2], 0..9)?, make().dtype(DType::Int64).zeros([5])?);
    let packed = pack_sequence_unsorted(&sequences)?;
    let (outputs, (last, steps)) = packed.scan(&initial, |x, (h, n)| Ok((h - x, (3 * h + x, n + 1))))?;
    assert_eq!(steps.to_vec::<i64>()?, [2, 5, 1, 5, 3]);
    for (at, (sequence, output)) in sequences.iter().zip(unpack_sequence(&outputs)?).enumerate() {
        let mut h = initial.0.index(ix![at])?;
        for step in 0..sequence.shape()[0] {
            let x = sequence.index(ix![step])?;
            assert_eq!(output.index(ix![step])?, &h - &x);
            h = 3 * h + x;
        }
        assert_eq!(last.index(ix![at])?, h);
    }
    Ok(())
}

#[test]
fn a_scan_runs_under_jit_and_vmap() -> Result<()> {
    let packed = pack_sequence_unsorted(ragged(&[2, 4, 1], DType::Float32))?;
    let totals =
        |data: &Tensor| Ok(packed.with_data(data.clone())?.scan(make().zeros([3, 2])?, |x, h| Ok((x + h, x + h)))?.1);
    let expected = pad_packed_sequence(&packed, Padding::default())?.0.sum(0)?;
    assert_eq!(jit(totals).call(packed.data())?, expected);
    let doubled = |tensor: &Tensor| xt_core::stack([tensor, &(2 * tensor)], 0);
    assert_eq!(vmap(doubled(packed.data())?, totals)?, doubled(&expected)?);
    Ok(())
}

#[test]
fn reversing_flips_each_sequence() -> Result<()> {
    let sequences = ragged(&[4, 6, 1], DType::Int32);
    let flipped = sequences.iter().map(|sequence| sequence.flip(0)).collect::<Result<Vec<_>>>()?;
    assert_eq!(pack_sequence_unsorted(&sequences)?.reversed()?, pack_sequence_unsorted(flipped)?);
    Ok(())
}

#[test]
fn a_mask_marks_what_is_not_padding() -> Result<()> {
    let ones = [2, 0, 3].map(|length| make().dtype(DType::Bool).ones([length]).unwrap());
    for (axis, padding) in [(0, Padding::TIME_FIRST), (-1, Padding::BATCH_FIRST)] {
        let mask = sequence_mask(&make().tensor([2u8, 0, 3])?, 300, axis)?;
        assert_eq!(mask, pad_sequence(&ones, padding.total_length(300))?);
    }
    Ok(())
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() -> Result<()> {
    let packed = pack_sequence(ragged(&[3, 1], DType::UInt8))?;
    let (data, state) = (|| packed.data().clone(), make().zeros([2, 4])?);
    let failures = [
        (PackedSequence::new(data(), &[1, 2, 1], &[0]).err(), "the batch sizes rise from 1 to 2"),
        (PackedSequence::new(data(), &[2, 2, 0], &[0, 1]).err(), "a batch size is 0"),
        (PackedSequence::new(data(), &[2, 1], &[0, 1]).err(), "have 3 steps, but the data is [4, 2]"),
        (PackedSequence::new(data(), &[2, 2], &[1, 1]).err(), "index 1 is repeated"),
        (PackedSequence::new(data(), &[usize::MAX; 2], &[0]).err(), "1 sorted indices"),
        (packed.map(|data| data.index(ix![1..])).err(), "map: the sequences have 4 steps"),
        (pack_sequence(ragged(&[1, 2], DType::UInt8)).err(), "`pack_sequence_unsorted`"),
        (pad_packed_sequence(&packed, Padding::default().value(-1)).err(), "pad_packed_sequence: "),
        (packed.scan(state.transpose(), |x, h| Ok((x.clone(), h.clone()))).err(), "an initial state is [4, 2]"),
        (packed.scan(&state, |x, h| Ok((x.sum(..)?, h.clone()))).err(), "the cell's output is []"),
        (packed.scan(&state, |x, _| Ok((x.clone(), x.clone()))).err(), "a state of [2, 4] into [2, 2]"),
        (packed.scan(vec![&state], |x, _| Ok((x.clone(), vec![]))).err(), "the trees differ"),
        (sequence_mask(&state, 3, 0).err(), "must be integers"),
    ];
    for (error, cause) in failures {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{error:?} lacks {cause:?}");
    }
    for steps in [1 << 55, usize::MAX] {
        let error = pad_packed_sequence(&packed, Padding::default().total_length(steps)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Size);
    }
    Ok(())
}
