//! Atomic operations and fences, each with an ordering and a scope.
//!
//! ```
//! # use warpsmith_std::prelude::*;
//! use warpsmith_std::atomic::{Relaxed, Scope};
//!
//! #[kernel]
//! pub fn histogram(bytes: Global<u8>, counts: GlobalMut<u32>) {
//!     for i in thread::grid_stride(bytes.len()) {
//!         counts.atomic(bytes.read(i).into(), Scope::Device).fetch_add(1, Relaxed);
//!     }
//! }
//! ```
//!
//! There are none for floats, whose sums would depend on the order of arrival.

use core::marker::PhantomData;

pub use crate::arch::atomic::Integer;
use crate::arch::atomic::{self as arch, Order, Place, Update};
use crate::memory::{Span, Writable};

/// The threads for which an operation is atomic and ordered. Narrower is cheaper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// This block.
    Block,
    /// This GPU.
    Device,
    /// All GPUs and the host.
    System,
}

/// One of [`Relaxed`], [`Acquire`], [`Release`] and [`AcqRel`], which mean what they do in `core`.
pub trait Ordering {
    #[doc(hidden)]
    const ORDER: Order;
}

/// An ordering that a load can have.
///
/// ```compile_fail,E0277
/// # use warpsmith_std::{GlobalMut, atomic::*};
/// fn peek(flag: GlobalMut<u32>) -> u32 {
///     flag.atomic(0, Scope::Device).load(Release)
/// }
/// ```
pub trait LoadOrdering: Ordering {}

/// An ordering that a store can have.
pub trait StoreOrdering: Ordering {}

macro_rules! orderings {
    ($($(#[$doc:meta])* $name:ident $(: $($fits:ident),*)?;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Ordering for $name {
            const ORDER: Order = Order::$name;
        }
        $($(impl $fits for $name {})*)?
    )*};
}

orderings! {
    /// Orders nothing else.
    Relaxed: LoadOrdering, StoreOrdering;
    /// Later accesses stay later.
    Acquire: LoadOrdering;
    /// Earlier accesses stay earlier.
    Release: StoreOrdering;
    /// Both [`Acquire`] and [`Release`].
    AcqRel;
}

/// An acquire and release fence.
#[inline(always)]
pub fn fence(scope: Scope) {
    arch::fence(false, scope);
}

/// A sequentially consistent fence: CUDA's `__threadfence`.
#[inline(always)]
pub fn fence_seq_cst(scope: Scope) {
    arch::fence(true, scope);
}

/// One integer of global or shared memory. [`Span::atomic`] makes it.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # use warpsmith_std::atomic::{Relaxed, Scope};
/// # warpsmith_emulator::in_block(64, || {
/// let count = shared_array![u32; 1];
/// if block::rank() == 0 {
///     count.write(0, 0);
/// }
/// block::sync_threads();
/// count.atomic(0, Scope::Block).fetch_add(1, Relaxed);
/// block::sync_threads();
/// assert_eq!(count.read(0), block::threads());
/// # });
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Atomic<T> {
    place: Place,
    integer: PhantomData<T>,
}

impl<T: Integer, S: Writable> Span<T, S> {
    /// Element `index`, for atomic operations among the threads of `scope`. Panics out of bounds.
    #[inline(always)]
    #[track_caller]
    #[must_use]
    pub fn atomic(self, index: usize, scope: Scope) -> Atomic<T> {
        self.check_bounds(index, 1);
        // SAFETY: just checked.
        unsafe { self.atomic_unchecked(index, scope) }
    }

    /// [`Self::atomic`], which only the emulator checks.
    ///
    /// # Safety
    /// `index` is in bounds.
    #[inline(always)]
    #[track_caller]
    #[must_use]
    pub unsafe fn atomic_unchecked(self, index: usize, scope: Scope) -> Atomic<T> {
        let address = self.address_of::<1>(index, size_of::<T>()).into();
        Atomic { place: Place { address, shared: S::SHARED, scope }, integer: PhantomData }
    }
}

macro_rules! updates {
    ($($(#[$doc:meta])* $name:ident: $update:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[track_caller]
        pub fn $name<O: Ordering>(self, value: T, _: O) -> T {
            // SAFETY: `self` came from an element of a view.
            unsafe { T::update(self.place, O::ORDER, Update::$update, value) }
        }
    )*};
}

impl<T: Integer> Atomic<T> {
    /// Reads the value.
    #[inline(always)]
    #[track_caller]
    pub fn load<O: LoadOrdering>(self, _: O) -> T {
        // SAFETY: `self` came from an element of a view.
        unsafe { T::load(self.place, O::ORDER) }
    }

    /// Writes the value.
    #[inline(always)]
    #[track_caller]
    pub fn store<O: StoreOrdering>(self, value: T, _: O) {
        // SAFETY: `self` came from an element of a view.
        unsafe { T::store(self.place, O::ORDER, value) }
    }

    /// Writes `new` if the value is `current`. Either way the result holds the old value.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// # use warpsmith_std::atomic::{Relaxed, Scope};
    /// # warpsmith_emulator::in_block(1, || {
    /// let cell = shared_array![u32; 1].atomic(0, Scope::Block);
    /// cell.store(1, Relaxed);
    /// assert_eq!(cell.compare_exchange(1, 2, Relaxed), Ok(1));
    /// assert_eq!(cell.compare_exchange(1, 3, Relaxed), Err(2));
    /// # });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn compare_exchange<O: Ordering>(self, current: T, new: T, _: O) -> Result<T, T> {
        // SAFETY: `self` came from an element of a view.
        let old = unsafe { T::update(self.place, O::ORDER, Update::SwapIf(current), new) };
        if old == current { Ok(old) } else { Err(old) }
    }

    updates! {
        /// Writes `value`, and returns the old value, as all of the `fetch` operations do.
        swap: Swap;
        /// Adds, and wraps.
        fetch_add: Add;
        /// Keeps the smaller value.
        fetch_min: Min;
        /// Keeps the larger value.
        fetch_max: Max;
        /// Bitwise and.
        fetch_and: And;
        /// Bitwise or.
        fetch_or: Or;
        /// Bitwise exclusive or.
        fetch_xor: Xor;
    }
}

impl Atomic<u32> {
    /// Adds one, or goes back to zero from `last` and above.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// # use warpsmith_std::atomic::{Relaxed, Scope};
    /// # warpsmith_emulator::in_block(1, || {
    /// let cell = shared_array![u32; 1].atomic(0, Scope::Block);
    /// cell.store(1, Relaxed);
    /// assert_eq!([(); 3].map(|()| cell.fetch_increment(2, Relaxed)), [1, 2, 0]);
    /// # });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn fetch_increment<O: Ordering>(self, last: u32, _: O) -> u32 {
        // SAFETY: `self` came from an element of a view.
        unsafe { arch::increment(self.place, O::ORDER, last) }
    }
}
