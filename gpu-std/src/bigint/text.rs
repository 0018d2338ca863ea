//! Parsing and printing.

use core::fmt;
use core::str::FromStr;

use super::{NumberError, U256};

impl U256 {
    /// Parses digits in base `radix`, from 2 to 36. Underscores among them are ignored.
    pub const fn from_str_radix(text: &str, radix: u32) -> Result<Self, NumberError> {
        Self::from_digits(text.as_bytes(), 0, radix)
    }

    /// A constant, in decimal or in hex after `0x`. For text that may be wrong, use [`str::parse`].
    ///
    /// # Panics
    /// If the text is no such number. In a constant, that is a compile error:
    ///
    /// ```compile_fail,E0080
    /// const WRONG: warpsmith_std::U256 = warpsmith_std::U256::literal("12ab");
    /// ```
    #[must_use]
    #[track_caller]
    pub const fn literal(text: &str) -> Self {
        match Self::from_text(text) {
            Ok(value) => value,
            Err(NumberError::TooLarge { .. }) => panic!("the number does not fit in 256 bits"),
            Err(_) => panic!("a number has decimal digits, or hex digits after `0x`"),
        }
    }

    const fn from_text(text: &str) -> Result<Self, NumberError> {
        match text.as_bytes() {
            text @ [b'0', b'x' | b'X', ..] => Self::from_digits(text, 2, 16),
            text => Self::from_digits(text, 0, 10),
        }
    }

    const fn from_digits(text: &[u8], start: usize, radix: u32) -> Result<Self, NumberError> {
        if !matches!(radix, 2..=36) {
            return Err(NumberError::InvalidRadix { radix });
        }
        let (mut value, mut any, mut position) = (Self::ZERO, false, start);
        while position < text.len() {
            if text[position] != b'_' {
                let Some(digit) = (text[position] as char).to_digit(radix) else {
                    return Err(NumberError::InvalidDigit { position, radix });
                };
                let (longer, 0) = value.mul_limb_add(radix, Self::from_u64(digit as u64)) else {
                    return Err(NumberError::TooLarge { bits: Self::BITS });
                };
                (value, any) = (longer, true);
            }
            position += 1;
        }
        if any { Ok(value) } else { Err(NumberError::NoDigits) }
    }

    /// Prints in the base of `digits`, with the formatter's width, fill and flags.
    fn print(self, f: &mut fmt::Formatter, prefix: &str, digits: &[u8]) -> fmt::Result {
        let (mut text, mut start, mut rest) = ([0; 256], 256, self.0);
        while start == text.len() || rest != [0; 8] {
            let (radix, mut remainder) = (digits.len() as u64, 0);
            for limb in rest.iter_mut().rev() {
                let part = remainder << 32 | u64::from(*limb);
                (*limb, remainder) = ((part / radix) as u32, part % radix);
            }
            start -= 1;
            text[start] = digits[remainder as usize];
        }
        f.pad_integral(true, prefix, str::from_utf8(&text[start..]).map_err(|_| fmt::Error)?)
    }
}

/// Decimal, or hex after `0x`.
impl FromStr for U256 {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Self, NumberError> {
        Self::from_text(text)
    }
}

macro_rules! formats {
    ($($trait:ident $prefix:literal $digits:literal;)*) => {$(
        impl fmt::$trait for U256 {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.print(f, $prefix, $digits)
            }
        }
    )*};
}

formats! {
    Display "" b"0123456789";
    LowerHex "0x" b"0123456789abcdef";
    UpperHex "0x" b"0123456789ABCDEF";
    Binary "0b" b"01";
}

/// Hex, after `0x`.
impl fmt::Debug for U256 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:#x}")
    }
}
