//! Arrays too long for 32-bit indices.

use fastrand::Rng;
use warpsmith::conv::Geometry;
use warpsmith::{Result, f16};

use crate::common::{gpu, poisoned};
use crate::reference::{self, HostCsr, Sum, compare, random};

/// The images are all alike, so one image's reference serves for the first and the last.
#[test]
#[ignore = "needs a GPU"]
fn a_matrix_of_more_than_2_to_the_32_entries_is_right_at_both_ends() -> Result<()> {
    let shape = Geometry::new([2000, 4, 100, 112], [2, 7, 7]).padding([3, 3]).check()?;
    let (one, [rows, width]) = (shape.with_batch(1)?, shape.matrix_size());
    let (plane, ends) = (one.matrix_size()[1], [0, shape.batch - 1]);
    assert!(shape.matrix_len() > 1 << 32);
    let rng = &mut Rng::with_seed(1);
    let image = random::<f16>(rng, one.input_len(), 0.98);
    let images = gpu().upload(&image.repeat(shape.batch))?;
    let expected = reference::im2col(&one, &image);

    let mut matrix = poisoned(shape.matrix_len());
    for is_sparse in [false, true] {
        matrix.view_mut().fill_bytes(0xFF)?;
        match is_sparse {
            true => gpu().im2col_csr_into(
                &shape,
                &gpu().to_csr(shape.input_size(), &images)?,
                &mut matrix,
            )?,
            false => gpu().im2col_into(&shape, &images, &mut matrix)?,
        }
        for (row, n) in [0, rows / 2, rows - 1].into_iter().flat_map(|row| ends.map(|n| (row, n))) {
            let found = gpu().download(matrix.slice(row * width + n * plane..)?.slice(..plane)?)?;
            assert!(found == expected[row * plane..][..plane], "row {row} of image {n}");
        }
        let nonzeros = HostCsr::from_dense(one.matrix_size(), &expected).values.len();
        assert_eq!(gpu().count_nonzero(&matrix)?, shape.batch * nonzeros);
    }

    // What follows reads the matrix after a trip through CSR.
    let sparse = gpu().to_csr(shape.matrix_size(), &matrix)?;
    matrix.view_mut().fill_bytes(0xFF)?;
    gpu().to_dense_into(&sparse, &mut matrix)?;
    let filter = HostCsr::from_dense(shape.filter_size(), &random(rng, shape.filter_len(), 0.0));
    let product = gpu().filter_product(&shape, &filter.upload(gpu())?, &matrix)?;
    let folded: Vec<Sum> = (0..shape.channels)
        .flat_map(|c| reference::col2im_plane(&one, &expected, [0, c]))
        .collect();
    let results = [
        (gpu().reorg(&shape, &product)?, reference::conv2d(&one, &image, &filter)),
        (gpu().col2im(&shape, &matrix)?, folded),
    ];
    for ((found, sums), n) in results.iter().flat_map(|result| ends.map(|n| (result, n))) {
        let found = gpu().download(found.slice(n * sums.len()..)?.slice(..sums.len())?)?;
        assert_eq!(compare(&found, sums), Ok(()), "image {n}");
    }
    Ok(())
}
