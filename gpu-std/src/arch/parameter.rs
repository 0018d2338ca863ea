//! Reading a kernel's parameter at a place that is not a constant.

use bytemuck::Pod;

/// Element `index` of the `array` that a kernel's first parameter starts with. It has up to 128 words.
///
/// Plain indexing would have each thread copy the whole array to local memory.
///
/// # Safety
/// The array is that one, unchanged, and has the element.
#[inline(always)]
#[must_use]
pub unsafe fn from_first_parameter<T: Pod, const N: usize>(_array: &[T; N], index: u32) -> T {
    const { assert!(align_of::<T>() >= 4 && size_of::<T>() <= 512) };
    twins! {
        gpu: {
            // The builder gives parameters these names.
            let first: u32 = pure!("mov.u32 {}, $p0;", reg32);
            let (start, mut value) = (first + index * size_of::<T>() as u32, T::zeroed());
            let words = (&raw mut value).cast::<u32>();
            crate::unroll!(for high in 0..8 => crate::unroll!(for low in 0..16 => {
                let word = 16 * high + low;
                if 4 * word < size_of::<T>() {
                    words.add(word).write(pure!("ld.param.b32 {}, [{}];", reg32, in(reg32) start + 4 * word as u32));
                }
            }));
            value
        },
        cpu: _array[index as usize],
    }
}
