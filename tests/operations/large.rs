//! A tensor of more than 2^32 elements.

use xt::prelude::*;
use xt::{ErrorKind, Result};

use crate::support::device;

const ROW: usize = 1 << 16;
const ROWS: usize = ROW + 1;
const LEN: usize = ROWS * ROW;

/// The positions that are not zero, and their values.
const MARKS: [(usize, u8); 4] = [(5, 1), ((1 << 31) + 1, 2), ((1 << 32) + 7, 9), (LEN - 1, 3)];

fn there(tensor: Tensor) -> Tensor {
    tensor.to_device(device()).unwrap()
}

fn positions(positions: impl IntoIterator<Item = usize>) -> Tensor {
    there(xt::tensor(Vec::from_iter(positions.into_iter().map(|position| position as i64))))
}

#[test]
#[ignore = "needs 9 GB of memory"]
fn positions_past_32_bits_are_exact() -> Result<()> {
    let (places, values) = (positions(MARKS.map(|mark| mark.0)), there(xt::tensor(MARKS.map(|mark| mark.1))));
    let mut x = device().make().dtype(UInt8).zeros([LEN])?.computed()?;
    x.assign(ix![&places], &values)?;
    assert_eq!(x.index(ix![&places])?, values);
    assert_eq!(x.sum(..)?.item::<u64>()?, 15);
    assert_eq!((&x + 1).sum(..)?.item::<u64>()?, LEN as u64 + 15);
    assert_eq!(x.max(..)?.item::<u8>()?, 9);
    assert_eq!(x.argmax(..)?.item::<u64>()?, MARKS[2].0 as u64);
    assert_eq!(x.flip(0)?.argmax(..)?.item::<u64>()?, (LEN - 1 - MARKS[2].0) as u64);
    assert_eq!(x.index(ix![7..;1 << 16])?.cumsum(0)?.index(ix![-2..])?, there(xt::tensor([0u64, 9])));
    assert_eq!(x.nonzero()?.flatten(), places);
    assert_eq!(x.index(ix![x.greater(0)?])?, values);
    if x.is_cpu() {
        assert_eq!(x.argtopk(1, 0).and_then(Tensor::computed).unwrap_err().kind(), ErrorKind::Size);
    }

    let rows = x.reshape([ROWS, ROW])?;
    assert_eq!(rows.max(1)?.nonzero()?.flatten(), there(tensor![0, 1 << 15, 1 << 16]));
    assert_eq!(rows.max(0)?.nonzero()?.flatten(), positions([1, 5, 7, ROW - 1]));
    assert_eq!(rows.argmax(1)?.index(ix![-1])?, there(xt::scalar(7)));
    assert_eq!(rows.take(&there(tensor![-1]), 0)?.sum(..)?.item::<u64>()?, 12);
    drop(rows);

    let moved = |result: Result<Tensor>| result?.computed()?.reshape(-1)?.argmax(..)?.item::<u64>();
    assert_eq!(moved(x.roll(3, 0))?, MARKS[2].0 as u64 + 3);
    assert_eq!(moved(x.pad(&[[2, 1]], 0))?, MARKS[2].0 as u64 + 2);
    assert_eq!(moved(x.reshape([ROWS, ROW])?.transpose().contiguous())?, (7 * ROWS + ROW) as u64);
    x.assign(ix![(1usize << 32) + 100..], 1)?;
    assert_eq!(x.sum(..)?.item::<u64>()?, 12 + ROW as u64 - 100);
    assert!(x.to_string().ends_with("... 1 1 1]"));

    let counted = device().make().dtype(Int64).ndarange([LEN])?.max(..)?;
    assert_eq!(counted.item::<u64>()?, LEN as u64 - 1);
    Ok(())
}
