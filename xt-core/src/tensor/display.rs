//! Printing tensors as NumPy does.

use std::fmt::{self, Write};

use crate::element::rounded;
use crate::layout::Span;
use crate::shape::{Dims, count};
use crate::{DType, Result, Scalar, Tensor};

/// Tensors with more elements show only the ends of each axis.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
/// Where the ends are more elements than this, the leading axes show only their first item.
const MAX_SHOWN: usize = 10_000;
/// No float has more digits after its point.
const MAX_PRECISION: usize = 1074;
const LINE_WIDTH: usize = 75;
const MAX_DIGITS: usize = 8;

/// Prints aligned columns, and elides large tensors. A precision, as in `{:.3}`, fixes the digits after the point.
///
/// ```
/// assert_eq!(xt::tensor![[1.0, -2.5], [30.0, 4.0]].to_string(), "[[ 1.  -2.5]\n [30.   4. ]]");
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match text(&self.detach().reveal_batch_dims(), f.precision().map(|digits| digits.min(MAX_PRECISION))) {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// The values, then the dtype, shape and device.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)?;
        write!(f, " {} {:?} on {}", self.dtype(), self.shape(), self.device())?;
        if !self.batch_dims().is_empty() {
            write!(f, ", batch_dims {:?}", self.batch_dims())?;
        }
        if self.requires_grad() {
            write!(f, ", requires_grad")?;
        }
        Ok(())
    }
}

fn text(tensor: &Tensor, precision: Option<usize>) -> Result<String> {
    if tensor.numel() == 0 {
        return Ok("[]".into());
    }
    let ends = |&size: &usize| if tensor.numel() > THRESHOLD { size.min(2 * EDGE) } else { size };
    let mut lens: Dims = tensor.shape().iter().map(ends).collect();
    let mut shown = tensor.clone();
    for axis in 0..lens.len() {
        if count(&lens) > MAX_SHOWN {
            lens[axis] = 1;
            shown = shown.slice_axis(axis, Span::new(0, 1))?;
        }
    }
    // Each pair of ends is two windows, so that nothing is copied before every axis is cut.
    let mut shown = shown.squeeze(..)?;
    for axis in (0..shown.ndim()).rev() {
        let size = shown.shape()[axis];
        if ends(&size) < size {
            shown = shown.windows(EDGE, size - EDGE, axis)?.moveaxis(-1, axis + 1)?;
        }
    }
    let (dtype, bytes) = (tensor.dtype(), shown.read_bytes("print")?);
    let elements = Vec::from_iter(bytes.chunks_exact(dtype.size()).map(|bytes| Scalar::of_bytes(dtype, bytes)));
    let words = words(&elements, dtype, precision, tensor.ndim() == 0);
    let axes: Vec<(usize, bool)> = lens.iter().zip(tensor.shape()).map(|(&len, &size)| (len, len < size)).collect();
    let mut text = String::new();
    nest(&mut text, &words, &axes, 0);
    Ok(text)
}

/// The elements as text of one width.
fn words(elements: &[Scalar], dtype: DType, precision: Option<usize>, is_alone: bool) -> Vec<String> {
    let parts: Vec<(String, String)> = if dtype.is_float() {
        floats(&Vec::from_iter(elements.iter().map(|element| element.to_f64())), dtype, precision, is_alone)
    } else {
        let width = if dtype == DType::Bool && !is_alone { "false".len() } else { 0 };
        elements.iter().map(|element| (format!("{:>width$}", element.to_string()), String::new())).collect()
    };
    let is_number = |(whole, _): &&(String, String)| !whole.ends_with(['n', 'f']);
    let right = parts.iter().map(|part| part.1.len()).max().unwrap_or(0);
    let left = parts.iter().filter(is_number).map(|part| part.0.len()).max().unwrap_or(0);
    let width = parts.iter().map(|part| part.0.len()).fold(left + right, usize::max);
    let word = |part: &(String, String)| {
        if is_number(&part) { format!("{}{:right$}", part.0, part.1) } else { part.0.clone() }
    };
    parts.iter().map(|part| format!("{:>width$}", word(part))).collect()
}

/// Each float before its point and from there on, in the fewest digits that identify it.
fn floats(elements: &[f64], dtype: DType, precision: Option<usize>, is_alone: bool) -> Vec<(String, String)> {
    let shortest = |&element: &f64| {
        let mut cut = (0..17).filter_map(|digits| format!("{element:.digits$e}").parse().ok());
        cut.find(|&value| rounded(value, dtype) == element).unwrap_or(element)
    };
    let values: Vec<f64> = elements.iter().map(shortest).collect();
    let magnitudes = values.iter().map(|value| value.abs()).filter(|size| size.is_finite() && *size > 0.0);
    let (least, most) = magnitudes.fold((f64::INFINITY, 0.0), |(least, most), size| (size.min(least), size.max(most)));
    let is_wide = least < 1e-4 || most / least > 1e3;
    let is_scientific = most >= positional_limit(dtype, is_alone) || precision.is_none() && is_wide;
    let exponent_digits = if least < 1e-99 || most >= 1e100 { 3 } else { 2 };
    let most_digits = if is_alone { 20 } else { MAX_DIGITS };
    let digits_in = |text: &str| text.split_once('.').map_or(0, |(_, rest)| rest.trim_end_matches('0').len());
    let needed = |value: f64| {
        let texts = if is_scientific {
            [format!("{value:e}"), format!("{value:.most_digits$e}")]
        } else {
            [format!("{value}"), format!("{value:.most_digits$}")]
        };
        texts.iter().map(|text| digits_in(text.split('e').next().unwrap_or(text))).min().unwrap_or(0)
    };
    let shared = values.iter().filter(|value| value.is_finite()).map(|&value| needed(value)).max().unwrap_or(0);
    let part = |(&value, &element): (&f64, &f64)| {
        if !value.is_finite() {
            return (value.to_string().to_lowercase(), String::new());
        }
        let digits = precision.unwrap_or(if is_scientific { shared } else { needed(value).max(usize::from(is_alone)) });
        // Digits past those that identify the element are its true ones, not zeros.
        let value = if digits > needed(value) { element } else { value };
        let text = if is_scientific { format!("{value:.digits$e}") } else { format!("{value:.digits$}") };
        let (number, exponent) = text.split_once('e').unwrap_or((&text, ""));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let point = if fraction.is_empty() && (is_alone || precision.is_some()) { "" } else { "." };
        let exponent = exponent
            .parse::<i32>()
            .map_or(String::new(), |exponent| format!("e{exponent:+0width$}", width = exponent_digits + 1));
        (whole.to_owned(), format!("{point}{fraction}{exponent}"))
    };
    values.iter().zip(elements).map(part).collect()
}

/// The magnitude from which floats have an exponent, since not all the digits before the point would be significant.
fn positional_limit(dtype: DType, is_alone: bool) -> f64 {
    match dtype {
        DType::Float64 if is_alone => 1e16,
        DType::Float64 => 1e8,
        DType::Float32 => 1e6,
        _ => 1e3,
    }
}

/// Writes words in brackets. Each axis has the number of items shown, and whether some are not.
fn nest(text: &mut String, words: &[String], axes: &[(usize, bool)], depth: usize) {
    let Some((&(len, is_elided), inner)) = axes.split_first() else { return text.push_str(&words[0]) };
    let separate = |text: &mut String, width: usize| {
        let line = text.len() - text.rfind('\n').map_or(0, |at| at + 1);
        if inner.is_empty() && line + 1 + width + depth < LINE_WIDTH {
            return text.push(' ');
        }
        text.truncate(text.trim_end_matches(' ').len());
        let _ = write!(text, "{}{}", "\n".repeat(inner.len().max(1)), " ".repeat(depth + 1));
    };
    text.push('[');
    for (at, item) in words.chunks(words.len() / len).enumerate() {
        if at > 0 {
            separate(text, item[0].len());
        }
        nest(text, item, inner, depth + 1);
        if is_elided && at + 1 == len.min(EDGE) {
            separate(text, 3);
            text.push_str("...");
        }
    }
    text.push(']');
}
