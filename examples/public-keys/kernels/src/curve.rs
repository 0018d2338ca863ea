//! The curve secp256k1: y^2 = x^3 + 7.

use warpsmith_std::bigint::{Fp, Secp256k1Fp};
use warpsmith_std::{Pod, Zeroable};

/// An element of the curve's base field.
pub type Coordinate = Fp<Secp256k1Fp>;

/// Three times the 7 of the curve's equation.
const THREE_B: Coordinate = Fp::literal("21");

/// A point, or (0, 0) for the point at infinity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Affine {
    pub x: Coordinate,
    pub y: Coordinate,
}

impl Affine {
    pub const GENERATOR: Self = Self {
        x: Fp::literal("0x79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"),
        y: Fp::literal("0x483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8"),
    };
}

/// The point (x / z, y / z). Sums in this form need no inversion.
#[derive(Clone, Copy, Debug)]
pub struct Projective {
    x: Coordinate,
    y: Coordinate,
    z: Coordinate,
}

impl Projective {
    pub const INFINITY: Self = Self { x: Fp::ZERO, y: Fp::ONE, z: Fp::ZERO };

    /// Adds a finite point, by the complete formula of Renes, Costello and Batina: equal points and
    /// opposite ones need no case of their own.
    #[inline(always)]
    #[must_use]
    pub fn plus(self, other: Affine) -> Self {
        let (xx, yy) = (self.x * other.x, self.y * other.y);
        let xy = (self.x + self.y) * (other.x + other.y) - xx - yy;
        let yz = self.y + other.y * self.z;
        let (xz, z) = (THREE_B * (self.x + other.x * self.z), THREE_B * self.z);
        let (sum, difference, xx) = (yy + z, yy - z, xx.double() + xx);
        Self {
            x: Fp::sum_of_products([(xy, difference), (-yz, xz)]),
            y: Fp::sum_of_products([(sum, difference), (xx, xz)]),
            z: Fp::sum_of_products([(yz, sum), (xx, xy)]),
        }
    }

    #[inline(always)]
    #[must_use]
    pub fn to_affine(self) -> Affine {
        let scale = self.z.invert().unwrap_or(Fp::ZERO);
        Affine { x: self.x * scale, y: self.y * scale }
    }
}
