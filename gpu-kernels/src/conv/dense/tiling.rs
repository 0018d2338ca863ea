//! The sizes that tiles come in.

use super::precision::UNIT;

/// How a block gathers its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gather {
    /// Each thread reads its own window, in runs of at most so many channels: a power of two, from 4 up.
    Runs(usize),
    /// The block stages a [patch](super::patch), with so many units in flight in each thread.
    Patches(usize),
    /// The block [copies](super::copied) pixels under a window of one tap.
    Pixels,
}

/// The size of a tile, and of the block that makes it.
pub trait Tiling: 'static {
    /// The tile's rows.
    const ROWS: usize;
    /// The tile's columns.
    const COLUMNS: usize;
    /// A warp's rows, in *bands* of 16.
    const BANDS: usize;
    /// A warp's columns, in *strips* of 32.
    const STRIPS: usize;
    /// The depth of a stage, in halves of the precision's.
    const HALVES: usize;
    /// The blocks that share a multiprocessor.
    const RESIDENT: usize;
    /// How it gathers.
    const GATHER: Gather;

    /// The block's threads.
    const THREADS: usize = Self::ROWS / (16 * Self::BANDS) * Self::COLUMNS / Self::STRIPS;
    /// Whether warpgroups multiply, which takes compute capability 9.0. Otherwise each warp does.
    const WARPGROUPS: bool = Self::STRIPS == 4;
    /// Whether it gathers patches.
    const PATCHES: bool = matches!(Self::GATHER, Gather::Patches(_));
    /// Whether its operands are copied, and pass no register.
    const COPIES: bool = matches!(Self::GATHER, Gather::Pixels);
    /// Whether it takes only layers whose channels fill their units, and so tests a unit at a time.
    const WHOLE_UNITS: bool = matches!(Self::GATHER, Gather::Runs(most) if most > UNIT);
}

macro_rules! tilings {
    ($($(#[$doc:meta])* $name:ident: $rows:literal by $columns:literal, warp $bands:literal by $strips:literal,
       halves $halves:literal, resident $resident:literal, $gather:ident $(($count:literal))?;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Tiling for $name {
            const ROWS: usize = $rows;
            const COLUMNS: usize = $columns;
            const BANDS: usize = $bands;
            const STRIPS: usize = $strips;
            const HALVES: usize = $halves;
            const RESIDENT: usize = $resident;
            const GATHER: Gather = Gather::$gather $(($count))?;
        }
    )*};
}

// Times are an H100's, at batch 32, and are of 3 by 3 layers of `f32` unless they say otherwise.
tilings! {
    /// For products too small to fill the GPU with larger tiles.
    Small: 64 by 64, warp 2 by 1, halves 2, resident 3, Runs(8);
    /// The same, with registers to hold both operands in `f64`.
    Roomy: 64 by 64, warp 2 by 1, halves 2, resident 2, Runs(8);
    /// Gathers half as much for their large products. 128 channels at stride 2 take 209 us, and 246 on `Roomy`.
    Vast: 128 by 128, warp 4 by 1, halves 1, resident 1, Runs(8);
    /// Gathers the least for each product that warps make.
    Tall: 128 by 64, warp 4 by 1, halves 2, resident 3, Runs(8);
    /// The large tile of `f32` without warpgroups. Its runs suit the three channels of a photograph too.
    Wide: 64 by 128, warp 4 by 1, halves 1, resident 3, Runs(4);

    /// Gathers the least for each product. 256 channels at stride 2 take 97 us, and 117 on `Flat`.
    Square: 128 by 128, warp 1 by 4, halves 2, resident 1, Runs(32);
    /// The same for precisions that leave room for two blocks. In `f16` 128 channels take 29 us, and 33 with one.
    Paired: 128 by 128, warp 1 by 4, halves 2, resident 2, Runs(32);
    /// For 64 filters, and for shallow products, where one block finishes a tile while the other multiplies.
    Flat: 64 by 128, warp 1 by 4, halves 2, resident 2, Runs(32);
    /// For any number of channels. ResNet's first layer takes 183 us, and 441 on `Small`.
    Stem: 64 by 128, warp 1 by 4, halves 2, resident 2, Runs(4);

    /// For windows without strides. 256 channels take 86 us, and 98 on `Flat`.
    Patch: 64 by 128, warp 1 by 4, halves 2, resident 2, Patches(8);
    /// The same with fewer registers. In `f16` a 5 by 5 layer of 48 channels takes 20 us, and 26 on `Patch`.
    LightPatch: 64 by 128, warp 1 by 4, halves 2, resident 3, Patches(4);
    /// The same with half the barriers. In `f16` 128 channels take 25 us, and 29 on `LightPatch`.
    DeepPatch: 64 by 128, warp 1 by 4, halves 4, resident 2, Patches(8);

    /// For sweeps of 1 by 1 windows in `f16`. From 256 channels to 64 it takes 25 us, and 36 on `Paired`.
    FlatPixels: 64 by 128, warp 1 by 4, halves 2, resident 3, Pixels;
}
