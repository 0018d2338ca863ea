use public_keys::{Affine, Deriver, k256_agrees, test_scalars};
use warpsmith::bigint::{ConstField, Secp256k1Fr};
use warpsmith::{Gpu, Result, U256};

#[test]
fn points_match_k256_for_extreme_and_random_scalars() -> Result<()> {
    let (gpu, order) = (Gpu::from_env()?, Secp256k1Fr::MODULUS.get());
    let mut scalars = vec![U256::ONE, U256::ZERO, order, order - U256::ONE, order + U256::ONE];
    scalars.extend((0..256).flat_map(|bit| [U256::ONE << bit, U256::MAX >> bit]));
    scalars.extend(test_scalars(300));

    let points = gpu.download(&Deriver::new(&gpu)?.derive(&gpu.upload(&scalars)?)?)?;
    assert_eq!(points[0], Affine::GENERATOR);
    assert!(!k256_agrees(U256::from_u64(2), points[0]));
    for (scalar, point) in scalars.into_iter().zip(points) {
        assert!(k256_agrees(scalar, point), "{scalar:?}");
    }
    Ok(())
}
