//! The UCI "Optical Recognition of Handwritten Digits" test set (Alpaydin and Kaynak, 1998; CC BY 4.0).

use xt_core::ndarray::{Array1, Array2};

/// Images of 8 by 8 pixels, and the digit that each shows.
pub struct Digits {
    /// One image in each row, with values from 0 to 16.
    pub pixels: Array2<u8>,
    /// From 0 to 9.
    pub labels: Array1<i64>,
}

/// The 1,437 digits to train on, and the 360 to test on: every fifth, from the first.
pub fn digits() -> (Digits, Digits) {
    let number = |text: &str| text.parse::<u8>().expect("the file holds small numbers");
    let rows: Vec<Vec<u8>> =
        include_str!("../data/digits.csv").lines().map(|line| line.split(',').map(number).collect()).collect();
    let part = |is_test: bool| {
        let rows: Vec<_> =
            rows.iter().enumerate().filter(|(at, _)| (at % 5 == 0) == is_test).map(|(_, row)| row).collect();
        Digits {
            pixels: Array2::from_shape_fn((rows.len(), 64), |(row, column)| rows[row][column]),
            labels: rows.iter().map(|row| i64::from(row[64])).collect(),
        }
    };
    (part(false), part(true))
}
