//! Loads and stores in each memory space, and the addresses of shared arrays.

#[cfg(target_arch = "nvptx64")]
use core::arch::asm;

use bytemuck::Pod;
#[cfg(not(target_arch = "nvptx64"))]
use warpsmith_emulator::{global, shared};

/// A kind of memory, and the instructions that read it.
pub trait Space: Copy + 'static {
    /// `u64` for global memory, `u32` for shared.
    type Address: Pod + Into<u64> + core::fmt::Debug;
    #[doc(hidden)]
    const SHARED: bool;

    #[doc(hidden)]
    fn offset(address: Self::Address, bytes: usize) -> Self::Address;

    /// Reads a value in pieces of `width` bytes: 1, 2, 4, 8 or 16.
    ///
    /// # Safety
    /// The value lies in a view. `width` divides its size and its address.
    #[doc(hidden)]
    unsafe fn load<V: Pod>(address: Self::Address, width: usize) -> V;
}

/// A kind of memory that a kernel may write.
pub trait Writable: Space {
    /// # Safety
    /// As for [`Space::load`].
    #[doc(hidden)]
    unsafe fn store<V: Pod>(address: Self::Address, width: usize, value: V);
}

/// Moves a piece of `$width` bytes with `$step!`, which gets the piece's PTX type and its registers.
#[cfg(target_arch = "nvptx64")]
macro_rules! by_width {
    ($width:expr, $step:ident!($($given:tt)*)) => {
        match $width {
            1 => $step!($($given)*, ".u8", "{a}", u8 as u16 in reg16: a),
            2 => $step!($($given)*, ".b16", "{a}", u16 as u16 in reg16: a),
            4 => $step!($($given)*, ".b32", "{a}", u32 as u32 in reg32: a),
            8 => $step!($($given)*, ".v2.b32", "{{{a}, {b}}}", u32 as u32 in reg32: a b),
            _ => $step!($($given)*, ".v4.b32", "{{{a}, {b}, {c}, {d}}}", u32 as u32 in reg32: a b c d),
        }
    };
}

#[cfg(target_arch = "nvptx64")]
macro_rules! load_piece {
    ($opcode:literal, $at:ident in $at_class:ident, $piece:ident,
     $type:literal, $list:literal, $part:ty as $word:ident in $class:ident: $($name:ident)*) => {{
        $(let $name: $word;)*
        asm!(
            concat!($opcode, $type, " ", $list, ", [{at}];"),
            $($name = out($class) $name,)* at = in($at_class) $at,
            options(readonly, nostack),
        );
        core::ptr::write_unaligned($piece.cast(), [$($name as $part),*]);
    }};
}

#[cfg(target_arch = "nvptx64")]
macro_rules! store_piece {
    ($opcode:literal, $at:ident in $at_class:ident, $piece:ident,
     $type:literal, $list:literal, $part:ty as $word:ident in $class:ident: $($name:ident)*) => {{
        let [$($name),*]: [$part; _] = core::ptr::read_unaligned($piece.cast());
        asm!(
            concat!($opcode, $type, " [{at}], ", $list, ";"),
            $($name = in($class) <$word>::from($name),)* at = in($at_class) $at,
            options(nostack),
        );
    }};
}

/// Runs `$step` for each piece of `$value`, which has its place in memory at `$address`.
#[cfg(target_arch = "nvptx64")]
macro_rules! pieces {
    ($value:ident, $width:ident, $address:ident in $class:ident, $step:ident $opcode:literal) => {
        for i in 0..size_of_val(&$value) / $width {
            let at = Self::offset($address, i * $width);
            let piece = (&raw mut $value).cast::<u8>().add(i * $width);
            by_width!($width, $step!($opcode, at in $class, piece));
        }
    };
}

macro_rules! spaces {
    ($($(#[$doc:meta])* $name:ident: $address:ident in $class:ident, $twin:ident, $load:literal $(, $store:literal)?;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        #[allow(unused_unsafe, unused_variables, unused_mut, reason = "each twin needs only some")]
        impl Space for $name {
            type Address = $address;
            const SHARED: bool = $address::BITS == 32;

            #[inline(always)]
            fn offset(address: $address, bytes: usize) -> $address {
                address.wrapping_add(bytes as $address)
            }

            #[inline(always)]
            #[track_caller]
            unsafe fn load<V: Pod>(address: $address, width: usize) -> V {
                twins! {
                    gpu: {
                        let mut value = V::zeroed();
                        pieces!(value, width, address in $class, load_piece $load);
                        value
                    },
                    // SAFETY: the caller vouches for the address.
                    cpu: unsafe { $twin::read(address) },
                }
            }
        }

        $(
            #[allow(unused_unsafe, unused_variables, unused_mut, reason = "each twin needs only some")]
            impl Writable for $name {
                #[inline(always)]
                #[track_caller]
                unsafe fn store<V: Pod>(address: $address, width: usize, mut value: V) {
                    twins! {
                        gpu: pieces!(value, width, address in $class, store_piece $store),
                        // SAFETY: the caller vouches for the address.
                        cpu: unsafe { $twin::write(address, value) },
                    }
                }
            }
        )?
    )*};
}

spaces! {
    /// The space of [`Global`](crate::Global).
    ReadOnly: u64 in reg64, global, "ld.global.nc";
    /// The space of [`GlobalMut`](crate::GlobalMut).
    ReadWrite: u64 in reg64, global, "ld.global", "st.global";
    /// The space of [`Shared`](crate::Shared).
    BlockShared: u32 in reg32, shared, "ld.shared", "st.shared";
}

/// The address of the block's one `Array` called `Name`, aligned to 16 bytes.
///
/// Rust cannot declare shared memory. The builder does, for each symbol of the form used here.
#[inline(always)]
#[track_caller]
pub fn static_shared<Array, Name: 'static>() -> u32 {
    twins! {
        gpu: {
            fn unique<Name>() {}
            pure!("mov.u32 {}, {}$shared${};", reg32, sym unique::<Name>, const size_of::<Array>())
        },
        cpu: shared::array(core::any::TypeId::of::<Name>(), size_of::<Array>(), 16),
    }
}

/// The address and size of the block's dynamic shared memory.
#[inline(always)]
pub fn dynamic_shared() -> (u32, u32) {
    twins! {
        gpu: (pure!("mov.u32 {}, $shared$dynamic;", reg32), pure!("mov.u32 {}, %dynamic_smem_size;", reg32)),
        cpu: (0, shared::dynamic_bytes()),
    }
}
