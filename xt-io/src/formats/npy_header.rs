//! The text that describes an `.npy` array: a Python dictionary of its dtype, order and shape.

use xt_core::{DType, Error, Result, ensure, error};

use crate::TensorInfo;
use crate::elements::Encoding;
use crate::failure::{LOAD, SAVE, quoted};

/// NumPy's code for a dtype, without the byte order.
fn code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BFloat16 => return None,
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_unsigned() => 'u',
        _ => 'i',
    };
    Some(format!("{kind}{}", dtype.size()))
}

/// The dictionary, as NumPy spells it.
pub fn format(encoding: &Encoding) -> Result<String> {
    let TensorInfo { dtype, shape } = &encoding.info;
    let lacking = || error!(DType, SAVE, "NumPy has no {dtype}; `cast` it to float32, or use .safetensors");
    let code = code(*dtype).ok_or_else(lacking)?;
    let byte_order = if dtype.size() == 1 { '|' } else { ['<', '>'][usize::from(encoding.is_big_endian)] };
    let order = if encoding.is_column_major { "True" } else { "False" };
    let sizes = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    Ok(format!("{{'descr': '{byte_order}{code}', 'fortran_order': {order}, 'shape': ({sizes}{comma}), }}"))
}

/// Reads the dictionary, with its keys in any order.
pub fn parse(text: &[u8]) -> Result<Encoding> {
    let mut parser = Parser(text);
    let (mut dtype, mut is_column_major, mut shape) = (None, None, None);
    parser.list("{", "}", |parser| {
        let key = parser.string()?;
        parser.expect(":")?;
        match key {
            b"descr" if dtype.is_none() => dtype = Some(parser.dtype()?),
            b"fortran_order" if is_column_major.is_none() => is_column_major = Some(parser.boolean()?),
            b"shape" if shape.is_none() => shape = Some(parser.shape()?),
            _ => return Err(error!(File, LOAD, "the header has an unknown or repeated key {}", excerpt(key))),
        }
        Ok(())
    })?;
    if !parser.0.trim_ascii().is_empty() {
        return Err(parser.expected("its end"));
    }
    let (Some((dtype, is_big_endian)), Some(is_column_major), Some(shape)) = (dtype, is_column_major, shape) else {
        return Err(error!(File, LOAD, "the header lacks one of 'descr', 'fortran_order' and 'shape'"));
    };
    Ok(Encoding { info: TensorInfo { dtype, shape }, is_big_endian, is_column_major })
}

fn excerpt(text: &[u8]) -> String {
    quoted(&String::from_utf8_lossy(&text[..text.len().min(40)]))
}

/// The text that is still to be read.
struct Parser<'a>(&'a [u8]);

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> Error {
        error!(File, LOAD, "the header is malformed: expected {what} at {}", excerpt(self.0.trim_ascii()))
    }

    fn accept(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(token.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Items between brackets, with commas between them and perhaps after the last.
    fn list(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect(open)?;
        while !self.accept(close) {
            item(self)?;
            if !self.accept(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Result<&'a [u8]> {
        if let [quote @ (b'\'' | b'"'), rest @ ..] = self.0.trim_ascii_start()
            && let Some(end) = rest.iter().position(|byte| byte == quote)
        {
            self.0 = &rest[end + 1..];
            return Ok(&rest[..end]);
        }
        Err(self.expected("a quoted word"))
    }

    fn boolean(&mut self) -> Result<bool> {
        if self.accept("True") { Ok(true) } else { self.expect("False").map(|()| false) }
    }

    fn shape(&mut self) -> Result<Vec<usize>> {
        let mut shape = Vec::new();
        self.list("(", ")", |parser| {
            let limit = xt_core::MAX_RANK;
            ensure!(shape.len() < limit, Size, LOAD, "the rank is past the limit of {limit}");
            let (digits, rest) = parser.0.split_at(parser.0.iter().take_while(|byte| byte.is_ascii_digit()).count());
            let size = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            shape.push(size.ok_or_else(|| parser.expected("a size that fits a `usize`"))?);
            // Python 2 wrote an `L` after long integers.
            parser.0 = rest.strip_prefix(b"L").unwrap_or(rest);
            Ok(())
        })?;
        Ok(shape)
    }

    /// The dtype, and whether it is big-endian.
    fn dtype(&mut self) -> Result<(DType, bool)> {
        ensure!(!self.accept("["), DType, LOAD, "it is a structured array; save each of its fields by itself");
        let descr = self.string()?;
        let (is_big_endian, wanted) = match descr {
            [b'<', rest @ ..] => (false, rest),
            [b'>', rest @ ..] => (true, rest),
            [b'|' | b'=', rest @ ..] | rest => (cfg!(target_endian = "big"), rest),
        };
        if let Some(dtype) =
            DType::ALL.into_iter().find(|&dtype| code(dtype).is_some_and(|code| code.as_bytes() == wanted))
        {
            return Ok((dtype, is_big_endian));
        }
        let (held, advice) = match wanted.first() {
            Some(b'O') => ("pickled Python objects", ""),
            Some(b'U' | b'S' | b'a' | b'T') => ("strings", ""),
            Some(b'c') => ("complex numbers", "; save the real and imaginary parts"),
            Some(b'M' | b'm') => ("datetimes or timedeltas", "; save them as int64"),
            Some(b'V') => ("opaque raw bytes", "; if they are bfloat16, use .safetensors"),
            _ => ("elements", ""),
        };
        Err(error!(DType, LOAD, "it holds {held} of dtype {}, which xt does not have{advice}", excerpt(descr)))
    }
}
