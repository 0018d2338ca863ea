//! Separate buffers that are reduced, or scaled, in one launch.

use std::marker::PhantomData;

use warpsmith_kernels::reduce::FloatSum;
use warpsmith_kernels::reduce::{self as kernels, Extreme, Library, Order, SCALE_THREADS, Scaling};
use warpsmith_std::reduce::{Kernels, Reduction};
use warpsmith_std::{Global, GlobalMut};

use super::Float;
use super::parts::{Cutter, Parts};
use crate::error::check_len;
use crate::{Buffer, Error, Gpu, Launch, PTX, Pinned, Result, View, ViewMut};

/// What a [`List`] can hold: a buffer or pinned array, a reference to one, or a view.
///
/// # Safety
/// `view` gives the same elements every time.
pub unsafe trait Member<T> {
    /// Its elements, to read.
    fn view(&self) -> View<'_, T>;
}

/// A [`Member`] that can be written.
///
/// # Safety
/// `view_mut` gives the same elements as `view`.
pub unsafe trait MemberMut<T>: Member<T> {
    /// Its elements, to write.
    fn view_mut(&mut self) -> ViewMut<'_, T>;
}

macro_rules! member {
    ($holder:ty, |$held:ident| $view:expr $(, $view_mut:expr)?) => {
        // SAFETY: neither a buffer nor a view ever moves or changes its length.
        unsafe impl<T: Float> Member<T> for $holder {
            fn view(&self) -> View<'_, T> {
                let $held = self;
                $view
            }
        }

        $(
            // SAFETY: as above.
            unsafe impl<T: Float> MemberMut<T> for $holder {
                fn view_mut(&mut self) -> ViewMut<'_, T> {
                    let $held = self;
                    $view_mut
                }
            }
        )?
    };
}

member!(Buffer<T>, |buffer| buffer.into(), buffer.into());
member!(&mut Buffer<T>, |buffer| Buffer::view(buffer), Buffer::view_mut(buffer));
member!(Pinned<T>, |pinned| pinned.into(), pinned.into());
member!(&mut Pinned<T>, |pinned| Pinned::view(pinned), Pinned::view_mut(pinned));
member!(ViewMut<'_, T>, |view| view.into(), view.into());
member!(&Buffer<T>, |buffer| Buffer::view(buffer));
member!(&Pinned<T>, |pinned| Pinned::view(pinned));
member!(View<'_, T>, |view| *view);

/// Separate buffers that count as one array, such as a model's gradients. [`Gpu::list`] makes it.
///
/// It owns or borrows them, so that none can go away. Reach them through [`Self::get_mut`].
///
/// ```
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let mut gradients = gpu.list([gpu.upload(&[3.0_f32])?, gpu.zeros(2)?])?;
/// gpu.upload_to(&[0.0, 4.0], gradients.get_mut(1)?)?;
///
/// let mut norm = gpu.zeros(1)?;
/// gpu.clip_norm_into(&mut gradients, 2.5, &mut norm)?; // two launches, and no wait
/// assert_eq!(gpu.download(&norm)?, [5.0]);
/// assert_eq!(gpu.download(gradients.get(1)?)?, [0.0, 2.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Debug)]
pub struct List<T, M = Buffer<T>> {
    members: Vec<M>,
    /// The lowest address of any member, and the elements from there to the highest.
    extent: (u64, usize),
    parts: Parts,
    element: PhantomData<T>,
}

impl<T: Float, M: Member<T>> List<T, M> {
    /// The number of members.
    #[must_use]
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether there are no members.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Member `index`, to read.
    pub fn get(&self, index: usize) -> Result<View<'_, T>> {
        Ok(self.members[self.checked(index)?].view())
    }

    /// Member `index`, to write.
    pub fn get_mut(&mut self, index: usize) -> Result<ViewMut<'_, T>>
    where
        M: MemberMut<T>,
    {
        self.checked(index).map(|index| self.members[index].view_mut())
    }

    /// Gives the members back.
    #[must_use]
    pub fn into_members(self) -> Vec<M> {
        self.members
    }

    fn checked(&self, index: usize) -> Result<usize> {
        let refusal =
            || Error::invalid("index", index, format_args!("the list has {} members", self.len()));
        (index < self.len()).then_some(index).ok_or_else(refusal)
    }

    fn reduce<R: Reduction<T>>(
        &self,
        gpu: &Gpu,
        reduction: R,
        output: ViewMut<R::Output>,
    ) -> Result<()> {
        self.parts.table.view().check_owner("list", gpu)?;
        check_len("output", output.len(), 1)?;
        // SAFETY: the kernel reaches only the parts, which lie in the members.
        unsafe {
            let input = Global::from_raw_parts(self.extent.0, self.extent.1);
            self.parts.queue(gpu, &PTX, Library::long(), (input, reduction, output))
        }
    }

    fn scale(&mut self, gpu: &Gpu, factor: View<T::Sum>, scaling: Scaling) -> Result<()>
    where
        M: MemberMut<T>,
    {
        let table = self.parts.table.view();
        table.check_owner("list", gpu)?;
        check_len("factor", factor.len(), 1)?;
        // SAFETY: the kernel reaches only the parts. They lie in members that nothing else can reach.
        unsafe {
            let items = GlobalMut::<T>::from_raw_parts(self.extent.0, self.extent.1);
            let launch = Launch::new(table.len(), SCALE_THREADS);
            gpu.run(kernels::scale::<T>(), launch, (items, table, factor, scaling))
        }
    }
}

/// Each entry ends with its result for 3 and -4, from which the examples are made.
macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident $into:ident: $reduction:expr => $result:ty = $expected:expr;)*) => {$(
        $(#[$doc])*
        #[doc = example!(
            ["let list = gpu.list([gpu.upload(&[3.0_f32])?, gpu.upload(&[-4.0])?])?;"]
            ["assert_eq!(gpu.", stringify!($name), "(&list)?, ", stringify!($expected), ");"]
        )]
        pub fn $name<T: Float>(&self, list: &List<T, impl Member<T>>) -> Result<$result> {
            self.wait_for(|output| self.$into(list, output))
        }

        #[doc = concat!("Queues [`Self::", stringify!($name), "`], as one launch.")]
        #[doc = example!(
            ["let list = gpu.list([gpu.upload(&[3.0_f32])?, gpu.upload(&[-4.0])?])?;"]
            ["let mut output = gpu.zeros(1)?;"]
            ["gpu.", stringify!($into), "(&list, &mut output)?;"]
            ["assert_eq!(gpu.download(&output)?, [", stringify!($expected), "]);"]
        )]
        pub fn $into<'a, T: Float>(
            &self,
            list: &List<T, impl Member<T>>,
            output: impl Into<ViewMut<'a, $result>>,
        ) -> Result<()> {
            list.reduce(self, $reduction, output.into().cast()?)
        }
    )*};
}

impl Gpu {
    /// Prepares a [`List`] of buffers, references to buffers, or views. This waits.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (weights, bias) = (gpu.upload(&[1.0_f32, -4.0, 2.0])?, gpu.upload(&[2.0])?);
    /// let both = gpu.list([&weights, &bias])?;
    /// assert_eq!((gpu.sum_many(&both)?, gpu.norm_many(&both)?), (1.0, 5.0));
    /// assert_eq!(gpu.max_abs_many(&both)?, 4.0);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn list<T: Float, M: Member<T>>(
        &self,
        members: impl IntoIterator<Item = M>,
    ) -> Result<List<T, M>> {
        let members: Vec<M> = members.into_iter().collect();
        members.iter().try_for_each(|member| member.view().check_owner("members", self))?;
        let filled = || members.iter().map(Member::view).filter(|view| !view.is_empty());
        let lowest = filled().map(|view| view.address()).min().unwrap_or(0);
        let piece = |view: View<T>| {
            let start = (view.address() - lowest) as usize / size_of::<T>();
            start..start + view.len()
        };
        let pieces: Vec<_> = filled().map(piece).collect();
        let mut cutter = Cutter::default();
        cutter.push(0, &pieces);
        let extent = (lowest, pieces.iter().map(|piece| piece.end).max().unwrap_or(0));
        Ok(List { members, extent, parts: cutter.upload(self, "members")?, element: PhantomData })
    }

    operations! {
        /// [`Self::sum`] of all elements of a list.
        sum_many sum_many_into: FloatSum { mean: false } => T::Sum = -1.0;
        /// [`Self::norm`] of all elements of a list.
        norm_many norm_many_into: T::NORM => T::Sum = 5.0;
        /// The largest magnitude in a list, or zero if it has no elements. A NaN wins.
        max_abs_many max_abs_many_into: Extreme(Order::MAGNITUDE) => T = 4.0;
    }

    /// Queues multiplying all elements of a list by `factor[0]`, as one launch.
    ///
    /// `f16` and `bf16` are multiplied in `f32`.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut list = gpu.list([gpu.upload(&[1.0_f32, 2.0])?, gpu.upload(&[3.0])?])?;
    /// gpu.scale_many_into(&mut list, &gpu.upload(&[0.5])?)?;
    /// let buffers = list.into_members();
    /// assert_eq!(gpu.download(&buffers[0])?, [0.5, 1.0]);
    /// assert_eq!(gpu.download(&buffers[1])?, [1.5]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn scale_many_into<'a, T: Float>(
        &self,
        list: &mut List<T, impl MemberMut<T>>,
        factor: impl Into<View<'a, T::Sum>>,
    ) -> Result<()> {
        list.scale(self, factor.into(), Scaling::Factor)
    }

    /// Queues writing a list's norm to `norm`, and scaling the list by `limit / norm` if that is below 1.
    ///
    /// It takes two launches. A norm of NaN leaves the list as it is. An infinite norm makes the factor
    /// zero, so finite elements become zeros and infinite ones NaN.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (mut list, mut norm) = (gpu.list([gpu.upload(&[6.0_f32, 8.0])?])?, gpu.zeros(1)?);
    /// gpu.clip_norm_into(&mut list, 5.0, &mut norm)?;
    /// assert_eq!(gpu.download(list.get(0)?)?, [3.0, 4.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn clip_norm_into<'a, T: Float>(
        &self,
        list: &mut List<T, impl MemberMut<T>>,
        limit: f64,
        norm: impl Into<ViewMut<'a, T::Sum>>,
    ) -> Result<()> {
        let mut norm = norm.into();
        if limit.is_nan() || limit < 0.0 {
            return Err(Error::invalid("limit", limit, "a norm is zero or more"));
        }
        check_len("norm", norm.len(), 1)?;
        self.norm_many_into(list, &mut norm)?;
        list.scale(self, norm.view(), Scaling::Norm(limit))
    }
}
