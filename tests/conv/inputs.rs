//! Random geometry, and data in the awkward forms that users have it in.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::conv::{Geometry, Shape};
use warpsmith::{Buffer, Pod, Result, View, ViewMut};

use crate::common::{gpu, poisoned};
use crate::reference::{HostCsr, Real};

/// Calls a generic function for each element type.
macro_rules! for_each_type {
    ($check:ident($($argument:expr),*)) => {{
        $check::<f32>($($argument),*)?;
        $check::<f64>($($argument),*)?;
        $check::<warpsmith::f16>($($argument),*)?;
        $check::<warpsmith::bf16>($($argument),*)?;
    }};
}

/// Calls a generic function for the element type that a random number picks.
macro_rules! for_one_type {
    ($pick:expr, $check:ident($($argument:expr),*)) => {{
        let checks = [$check::<f32>, $check::<f64>, $check::<warpsmith::f16>, $check::<warpsmith::bf16>];
        checks[$pick as usize % 4]($($argument),*)?;
    }};
}

/// Small shapes that vary everything: each axis on its own, each side's padding, and the groups.
pub fn shapes() -> impl Strategy<Value = Shape> {
    let axis = || (1..=12_usize, 1..=4_usize, 1..=4_usize, 1..=3_usize, [0..=3_usize, 0..=3]);
    let counts = (1..=4_usize, 1..=3_usize, 1..=4_usize, 1..=5_usize);
    (counts, axis(), axis()).prop_filter_map("the window must fit", |((n, groups, c, k), y, x)| {
        Geometry::new([n, groups * c, y.0, x.0], [groups * k, y.1, x.1])
            .stride([y.2, x.2])
            .dilation([y.3, x.3])
            .padding_per_side([y.4, x.4])
            .groups(groups)
            .check()
            .ok()
    })
}

/// Shapes that libraries have got wrong, and some that cross the kernels' tiles.
pub fn awkward_shapes() -> Vec<Shape> {
    let geometries = [
        Geometry::new([2, 3, 5, 6], [4, 1, 1]).stride([2, 2]),
        Geometry::new([2, 3, 5, 6], [4, 1, 1]).padding([1, 2]),
        Geometry::new([2, 2, 11, 12], [3, 2, 2]).stride([5, 3]),
        Geometry::new([1, 1, 1, 4], [1, 1, 2]).padding_per_side([[0, 0], [0, 1]]),
        Geometry::new([0, 3, 5, 5], [2, 3, 3]),
        Geometry::new([2, 6, 8, 8], [6, 3, 3]).padding([1, 1]).groups(6),
        Geometry::new([37, 2, 3, 3], [70, 3, 3]),
        Geometry::new([1, 2, 70, 66], [1, 3, 2]).stride([2, 3]).padding([1, 1]),
        Geometry::new([1, 1, 1, 5000], [1, 1, 2]).dilation([1, 2500]).padding([0, 9]),
        Geometry::new([1, 1, 90, 64], [1, 2, 2]).dilation([80, 3]),
        Geometry::new([6, 9, 7, 7], [1, 3, 3]).padding([1, 1]),
        Geometry::new([2, 70, 7, 7], [2, 2, 1]).padding([1, 0]),
        Geometry::new([1, 1, 2, 2], [1, 2, 2]).padding([40, 40]).stride([20, 8]),
        Geometry::new([2, 1, 3, 3], [2, 1, 1])
            .stride([1 << 30, 1 << 30])
            .dilation([1 << 30, 1 << 30]),
    ];
    geometries.map(|geometry| geometry.check().unwrap()).into()
}

/// A matrix as scipy may hold it: rows in any order, some empty, with stored zeros and duplicates.
///
/// Values are small multiples of 1/8, so that duplicates add exactly in every type.
pub fn untidy<T: Real>(rng: &mut Rng, [rows, width]: [usize; 2]) -> HostCsr<T> {
    let row = |_| {
        let entries = if width == 0 || rng.u8(..4) == 0 { 0 } else { rng.usize(..=width + 1) };
        let entry = |_| (rng.u32(..width as u32), T::from_f64(f64::from(rng.i8(-8..=8)) / 8.0));
        (0..entries).map(entry).collect()
    };
    HostCsr::from_rows(width, (0..rows).map(row))
}

/// An array that starts `skip` elements into a poisoned buffer, and ends before the buffer does.
pub struct Offset<T> {
    buffer: Buffer<T>,
    skip: usize,
}

impl<T: Pod> Offset<T> {
    pub fn poisoned(len: usize, skip: usize) -> Self {
        Self { buffer: poisoned(skip + len + 1), skip }
    }

    pub fn upload(values: &[T], skip: usize) -> Result<Self> {
        let mut array = Self::poisoned(values.len(), skip);
        gpu().upload_to(values, array.view_mut())?;
        Ok(array)
    }

    pub fn view(&self) -> View<'_, T> {
        self.buffer.slice(self.skip..self.buffer.len() - 1).unwrap()
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.buffer.slice_mut(self.skip..self.buffer.len() - 1).unwrap()
    }

    /// The array. Panics if anything around it was written.
    pub fn download(&self) -> Result<Vec<T>> {
        let mut all = gpu().download(&self.buffer)?;
        let array = all.drain(self.skip..self.buffer.len() - 1).collect();
        assert!(bytemuck::cast_slice::<T, u8>(&all).iter().all(|&byte| byte == 0xFF));
        Ok(array)
    }
}

/// The symbols of the instances of `kernel` whose first generic argument is `kind`. There are some.
pub fn symbols<P>(kernel: warpsmith::Kernel<P>, kind: &str) -> Vec<&'static str> {
    let prefix = format!("{}_{kind}_", kernel.name());
    let is_of_kind =
        |it: &&str| it.strip_prefix(&prefix).is_some_and(|rest| !rest.starts_with("sm90"));
    let symbols: Vec<_> = kernel.instances().iter().copied().filter(is_of_kind).collect();
    assert!(!symbols.is_empty(), "no symbol starts with {prefix}");
    symbols
}
