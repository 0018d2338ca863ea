//! Derives secp256k1 public points from scalars, in a kernel of this project's own.
//!
//! It is for test scalars. Nothing here is constant-time, so keep real secrets away from it.

use k256::elliptic_curve::ops::Reduce;
use k256::elliptic_curve::point::AffineCoordinates;
pub use kernels::curve::Affine;
use kernels::curve::Projective;
use public_keys_kernels as kernels;
use warpsmith::{Buffer, Gpu, Launch, Ptx, Result, U256};

static PTX: Ptx = warpsmith::include_ptx!("kernels");

/// Multiples of the generator, on a GPU.
pub struct Deriver {
    gpu: Gpu,
    table: Buffer<Affine>,
}

impl Deriver {
    /// Builds the table on the host, with the kernel's own point addition.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let (mut table, mut base) = (Vec::new(), Affine::GENERATOR);
        for _place in 0..32 {
            let mut multiple = Projective::INFINITY;
            for _byte in 0..256 {
                table.push(multiple.to_affine());
                multiple = multiple.plus(base);
            }
            base = multiple.to_affine();
        }
        Ok(Self { gpu: gpu.clone(), table: gpu.upload(&table)? })
    }

    /// The generator times each scalar. It waits for the kernel.
    pub fn derive(&self, scalars: &Buffer<U256>) -> Result<Buffer<Affine>> {
        let mut points = self.gpu.zeros(scalars.len())?;
        let launch = Launch::covering(scalars.len(), kernels::THREADS);
        // SAFETY: the kernel checks its accesses, and each thread writes a point of its own.
        unsafe {
            self.gpu.launch(&PTX, kernels::derive(), launch, (&self.table, scalars, &mut points))
        }?;
        Ok(points)
    }
}

/// Whether the k256 crate finds the same point for `scalar`.
pub fn k256_agrees(scalar: U256, point: Affine) -> bool {
    let scalar = k256::Scalar::reduce(&k256::FieldBytes::from(scalar.to_be_bytes()));
    let theirs = (k256::ProjectivePoint::GENERATOR * scalar).to_affine();
    [point.x, point.y].map(|ours| k256::FieldBytes::from(ours.to_u256().to_be_bytes()))
        == [theirs.x(), theirs.y()]
}

/// The same `count` scalars on every run.
pub fn test_scalars(count: usize) -> Vec<U256> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..count).map(|_| U256::from_limbs([(); 8].map(|()| rng.u32(..)))).collect()
}
