//! Why a number was refused.

use core::fmt;

use super::U256;

/// Why text, a modulus or a field element was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant says what its fields hold")]
pub enum NumberError {
    /// The text has no digits.
    NoDigits,
    /// Byte `position` of the text is not a digit in base `radix`.
    InvalidDigit { position: usize, radix: u32 },
    /// The radix is not from 2 to 36.
    InvalidRadix { radix: u32 },
    /// The number does not fit in `bits` bits.
    TooLarge { bits: u32 },
    /// The modulus of a field is even, or zero.
    EvenModulus { modulus: U256 },
    /// A field element is not below the modulus.
    NotBelowModulus { value: U256, modulus: U256 },
}

impl fmt::Display for NumberError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoDigits => write!(f, "the text has no digits"),
            Self::InvalidDigit { position, radix } => {
                write!(f, "byte {position} of the text is not a digit in base {radix}")
            }
            Self::InvalidRadix { radix } => write!(f, "the radix is {radix}, but must be 2 to 36"),
            Self::TooLarge { bits } => write!(f, "the number does not fit in {bits} bits"),
            Self::EvenModulus { modulus } => {
                write!(f, "the modulus is {modulus:#x}, but Montgomery form needs an odd one")
            }
            Self::NotBelowModulus { value, modulus } => {
                write!(f, "the value is {value:#x}, but must be below the modulus {modulus:#x}")
            }
        }
    }
}

impl core::error::Error for NumberError {}
