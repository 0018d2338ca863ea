//! The rules of geometry, and the division that kernels do with it.

use proptest::prelude::*;
use warpsmith::Result;
use warpsmith::conv::{Geometry, MAX_EXTENT};
use warpsmith_kernels::conv::{Divisor, WideDivisor};

use crate::common::{assert_refused, seeded};
use crate::inputs::shapes;

#[test]
fn padding_on_one_side_adds_one_output() -> Result<()> {
    let shape =
        Geometry::new([1, 1, 1, 4], [1, 1, 2]).padding_per_side([[0, 0], [0, 1]]).check()?;
    assert_eq!(shape.output(), [1, 4]);
    Ok(())
}

#[test]
fn a_dilated_window_must_fit_in_the_image() {
    let geometry = Geometry::new([1, 1, 4, 4], [1, 3, 3]).dilation([2, 2]);
    assert_refused(geometry.check(), "window");
    assert_refused(geometry.stride([2, 2]).check(), "window");
    assert_refused(geometry.padding([1, 0]).check(), "window");
}

#[test]
fn zeros_and_uneven_groups_are_refused() {
    let good = Geometry::new([1, 6, 4, 4], [4, 3, 3]);
    assert_refused(good.stride([1, 0]).check(), "stride");
    assert_refused(good.dilation([0, 1]).check(), "dilation");
    assert_refused(Geometry { window: [0, 3], ..good }.check(), "window");
    assert_refused(Geometry { image: [4, 0], ..good }.check(), "image");
    assert_refused(Geometry { channels: 0, ..good }.check(), "channels");
    assert_refused(Geometry { filters: 0, ..good }.check(), "filters");
    for groups in [0, 3, 4] {
        assert_refused(good.groups(groups).check(), "groups");
    }
}

#[test]
fn sizes_that_overflow_are_refused() {
    let (good, most) = (Geometry::new([1, 1, 4, 4], [1, 3, 3]), MAX_EXTENT);
    assert_refused(Geometry { batch: usize::MAX, ..good }.check(), "batch");
    assert_refused(good.padding([usize::MAX, 0]).check(), "padding");
    assert_refused(good.padding([most, most]).check(), "image");
    assert_refused(good.dilation([most, most]).check(), "window");
    assert_refused(Geometry { channels: most, ..good }.check(), "channels");
    assert_refused(Geometry { batch: most, filters: most, ..good }.check(), "batch");
}

#[test]
fn lengths_have_64_bits() -> Result<()> {
    let shape = Geometry::new([1 << 20, 8, 1 << 10, 1 << 10], [4, 3, 3]).padding([1, 1]).check()?;
    assert_eq!(
        [shape.input_len(), shape.matrix_len(), shape.output_len()],
        [8 << 40, 72 << 40, 4 << 40]
    );
    Ok(())
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn the_output_has_every_window_that_fits(shape in shapes()) {
        for axis in 0..2 {
            let padded = shape.image[axis] + shape.padding[axis].iter().sum::<usize>();
            let last_tap = |i| i * shape.stride[axis] + (shape.window[axis] - 1) * shape.dilation[axis];
            prop_assert_eq!(shape.output()[axis], (0..).take_while(|&i| last_tap(i) < padded).count());
        }
    }

    #[test]
    fn multiplying_divides_exactly(bits: usize, shift in 1..64_u32, nudge in 0..3_usize, dividend: usize) {
        for divisor in [bits >> shift, (1 << (shift - 1)) + nudge - 1].map(|divisor| divisor.max(1)) {
            // The largest dividend with the largest remainder is the first to go wrong.
            let hard = |limit: usize| [dividend % limit, limit - 1, limit / divisor * divisor - 1, 0];
            for n in hard(WideDivisor::LIMIT) {
                prop_assert_eq!(WideDivisor::new(divisor).div_rem(n), (n / divisor, n % divisor));
            }
            if divisor < Divisor::LIMIT as usize {
                let d = divisor as u32;
                for n in hard(Divisor::LIMIT as usize).map(|n| n as u32) {
                    prop_assert_eq!(Divisor::new(d).div_rem(n), (n / d, n % d));
                }
            }
        }
    }
}
