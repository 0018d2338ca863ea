//! The sizes that tiles come in.

use super::precision::UNIT;

/// How a block gathers its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gather {
    /// Each thread reads its own window, in runs of at most so many channels: a power of two, from 4 up.
    Runs(usize),
    /// The block stages a [patch](super::patch), with so many units in flight in each thread.
    Patches(usize),
    /// The block stages [slices](super::slices) of a patch, with at most so many units in each thread.
    Slices(usize),
    /// The block [streams](super::streamed) pixels as they are, through so many buffers.
    Streams(usize),
    /// Each lane reads its own operands of `dots`.
    Dots,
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
    /// Whether a sweep's launch takes several phases, whose geometry then needs registers.
    const PHASED: bool;

    /// The block's threads.
    const THREADS: usize = match Self::GATHER {
        Gather::Streams(_) => 2 * Self::COLUMNS,
        Gather::Dots => Self::ROWS * Self::COLUMNS,
        _ => Self::ROWS / (16 * Self::BANDS) * Self::COLUMNS / Self::STRIPS,
    };
    /// Whether warpgroups multiply, which takes compute capability 9.0. Otherwise each warp does.
    const WARPGROUPS: bool = Self::STRIPS == 4;
    /// Whether it gathers patches, whole or in slices.
    const PATCHES: bool = matches!(Self::GATHER, Gather::Patches(_) | Gather::Slices(_));
    /// Whether it streams pixels. A warp then has 16 columns, and its strips are of rows.
    const STREAMS: bool = matches!(Self::GATHER, Gather::Streams(_));
    /// Whether its operands are copied, and pass no register.
    const COPIES: bool = matches!(Self::GATHER, Gather::Pixels);
    /// Whether it takes only layers whose channels fill their units, and so tests a unit at a time.
    const WHOLE_UNITS: bool = matches!(Self::GATHER, Gather::Runs(most) if most > UNIT);
    /// Whether it can write the zeros of a 1 by 1 layer's data gradient at stride 2, along with its sums.
    const SQUARES: bool = Self::WHOLE_UNITS || Self::STREAMS || Self::COPIES;
}

macro_rules! tilings {
    ($($(#[$doc:meta])* $name:ident: $rows:literal by $columns:literal, warp $bands:literal by $strips:literal,
       halves $halves:literal, resident $resident:literal, $gather:ident $(($count:literal))? $(, phased $phased:literal)?;)*) => {$(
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
            const PHASED: bool = false $(|| $phased)?;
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
    /// The large tile of `f32` without warpgroups. Its runs suit the three channels of a photograph too.
    Wide: 64 by 128, warp 4 by 1, halves 1, resident 3, Runs(4);

    /// Gathers the least for each product. 256 channels at stride 2 take 97 us, and 117 on `Flat`.
    Square: 128 by 128, warp 1 by 4, halves 2, resident 1, Runs(32);
    /// The same for precisions that leave room for two blocks. In `f16` 128 channels take 29 us, and 33 with one.
    Paired: 128 by 128, warp 1 by 4, halves 2, resident 2, Runs(32);
    /// For 64 filters, and for shallow products, where one block finishes a tile while the other multiplies.
    Flat: 64 by 128, warp 1 by 4, halves 2, resident 2, Runs(32), phased true;
    /// For any number of channels. ResNet's first layer takes 183 us, and 441 on `Small`.
    Stem: 64 by 128, warp 1 by 4, halves 2, resident 2, Runs(4);
    /// The same with thin stages, and twice the blocks. In `f16` that layer takes 75 us, and 105 on `Stem`.
    LightStem: 64 by 128, warp 1 by 4, halves 1, resident 4, Runs(4);

    /// For other windows without strides. 256 channels take 86 us, and 98 on `Flat`.
    Patch: 64 by 128, warp 1 by 4, halves 2, resident 2, Patches(8);
    /// The same with fewer registers. In `f16` a 5 by 5 layer of 48 channels takes 20 us, and 26 on `Patch`.
    LightPatch: 64 by 128, warp 1 by 4, halves 2, resident 3, Patches(4);
    /// The same with half the barriers. In `f16` 128 channels take 25 us, and 29 on `LightPatch`.
    DeepPatch: 64 by 128, warp 1 by 4, halves 4, resident 2, Patches(8), phased true;

    /// For windows of 3 by 3. In TF32 256 channels take 31 us, and 48 on `LightPatch`.
    SquareSlices: 128 by 128, warp 1 by 4, halves 2, resident 1, Slices(4);
    /// For larger products, and wide dilations. In `f16` a dilation of 4 takes 96 us, and 114 on 128 by 128.
    BroadSlices: 128 by 256, warp 1 by 4, halves 2, resident 1, Slices(3);
    /// For 64 filters. In `f16` they take 24.5 us, and 27 on `LightPatch`.
    FlatSlices: 64 by 256, warp 1 by 4, halves 2, resident 2, Slices(3);
    /// For `f32`, where one block adds up its chains while the other multiplies. 256 channels take 77 us,
    /// 82 on `SquareSlices`, and 84 on `Patch`.
    SmallSlices: 64 by 128, warp 1 by 4, halves 2, resident 2, Slices(4);

    /// For any window in TF32. 1 by 1 from 1024 channels to 256 takes 24 us, and 36 on `Paired`.
    SquareStream: 128 by 128, warp 1 by 4, halves 2, resident 2, Streams(3);
    /// For shallow products in `f64`. 1 by 1 from 64 channels to 256 takes 109 us, and 136 on `Small`.
    FlatStream: 64 by 128, warp 1 by 2, halves 1, resident 2, Streams(4);
    /// For fully connected layers in `f16`. ResNet-50's takes 5.2 us, and 13.9 on larger tiles.
    Dots: 16 by 32, warp 1 by 1, halves 1, resident 1, Dots;

    /// For sweeps of 1 by 1 windows in `f16`. From 256 channels to 64 it takes 25 us, and 36 on `Paired`.
    FlatPixels: 64 by 128, warp 1 by 4, halves 2, resident 4, Pixels;
}
