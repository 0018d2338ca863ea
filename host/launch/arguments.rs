//! Turns what the host holds into what a kernel takes, so that a wrong launch does not compile.

use std::ffi::c_void;
use std::ptr;

use bytemuck::Pod;
use warpsmith_std::{Global, GlobalMut, Parameter};

use crate::{Buffer, Gpu, Pinned, Result, View, ViewMut};

const MAX_ARGUMENTS: usize = 12;

/// Something that can be passed for a kernel's parameter of type `P`.
///
/// Implement it to pass a struct of views: lower each field in turn.
#[diagnostic::on_unimplemented(message = "a `{Self}` cannot be passed for a kernel's `{P}`")]
pub trait Argument<P> {
    /// The value that the kernel gets. Memory of another `Gpu` is refused under the given `name`.
    ///
    /// # Safety
    /// The result goes only to a kernel that is queued on `gpu` while `self`'s borrow lasts.
    unsafe fn lower(self, gpu: &Gpu, name: &'static str) -> Result<P>;
}

impl<P: Parameter> Argument<P> for P {
    unsafe fn lower(self, _: &Gpu, _: &'static str) -> Result<P> {
        Ok(self)
    }
}

macro_rules! views {
    ($($span:ident from $view:ident: $($holder:ty),*;)*) => {$($(
        impl<T: Pod> Argument<$span<T>> for $holder {
            unsafe fn lower(self, gpu: &Gpu, name: &'static str) -> Result<$span<T>> {
                let held = $view::from(self);
                let view = View::from(&held);
                view.check_owner(name, gpu)?;
                // SAFETY: the view is live, and allows what the span does.
                Ok(unsafe { $span::from_raw_parts(view.address(), view.len()) })
            }
        }
    )*)*};
}

views! {
    Global from View: View<'_, T>, &Buffer<T>, &Pinned<T>, &ViewMut<'_, T>;
    GlobalMut from ViewMut: ViewMut<'_, T>, &mut Buffer<T>, &mut Pinned<T>, &mut ViewMut<'_, T>;
}

/// A tuple of up to twelve [`Argument`]s, for a kernel whose parameters are the tuple `P`.
#[diagnostic::on_unimplemented(
    message = "the kernel takes `{P}`, and these arguments are `{Self}`"
)]
pub trait Arguments<P> {
    /// # Safety
    /// As for [`Argument::lower`].
    #[doc(hidden)]
    unsafe fn lower(self, gpu: &Gpu, names: &[&'static str]) -> Result<P>;

    #[doc(hidden)]
    fn addresses(values: &P) -> [*mut c_void; MAX_ARGUMENTS];
}

macro_rules! tuples {
    ([$($done:tt)*]) => { tuples!(@one $($done)*); };
    ([$($done:tt)*] $next:tt $($rest:tt)*) => {
        tuples!(@one $($done)*);
        tuples!([$($done)* $next] $($rest)*);
    };
    (@one $(($index:tt $argument:ident $parameter:ident))*) => {
        #[allow(unused_variables, unused_mut, reason = "the empty tuple")]
        impl<$($parameter: Parameter, $argument: Argument<$parameter>),*> Arguments<($($parameter,)*)> for ($($argument,)*) {
            unsafe fn lower(self, gpu: &Gpu, names: &[&'static str]) -> Result<($($parameter,)*)> {
                // SAFETY: as the caller promises.
                Ok(($(unsafe { self.$index.lower(gpu, names[$index]) }?,)*))
            }

            fn addresses(values: &($($parameter,)*)) -> [*mut c_void; MAX_ARGUMENTS] {
                let all: [(usize, *const c_void); _] = [$((size_of::<$parameter>(), ptr::from_ref(&values.$index).cast())),*];
                // rustc gives a value of no size no parameter.
                let mut passed = all.into_iter().filter(|&(size, _)| size > 0);
                std::array::from_fn(|_| passed.next().map_or(ptr::null_mut(), |(_, address)| address.cast_mut()))
            }
        }
    };
}

tuples!([] (0 A0 P0) (1 A1 P1) (2 A2 P2) (3 A3 P3) (4 A4 P4) (5 A5 P5) (6 A6 P6) (7 A7 P7) (8 A8 P8) (9 A9 P9) (10 A10 P10) (11 A11 P11));
