//! The rows that kernels read and write.

use std::marker::PhantomData;

/// Rows of equal width, numbered in three dimensions, with any distances between them.
#[derive(Clone, Copy)]
pub struct Rows<'a, T> {
    pub items: &'a [T],
    pub width: usize,
    pub counts: [usize; 3],
    /// The distance in items from a row to the next, in each dimension.
    pub strides: [usize; 3],
}

impl<'a, T> Rows<'a, T> {
    pub fn count(&self) -> usize {
        self.counts.iter().product()
    }

    #[inline(always)]
    pub fn at(&self, [first, second, third]: [usize; 3]) -> &'a [T] {
        self.plane(second, third).row(first)
    }

    #[inline(always)]
    pub(super) fn plane(&self, second: usize, third: usize) -> Plane<'a, T> {
        let items = &self.items[second * self.strides[1] + third * self.strides[2]..];
        Plane { items, width: self.width, stride: self.strides[0] }
    }

    /// Counts through the first dimension fastest.
    pub fn nth(&self, index: usize) -> &'a [T] {
        let [first, second, _] = self.counts;
        self.at([index % first, index / first % second, index / first / second])
    }
}

/// The rows along the first dimension of [`Rows`].
#[derive(Clone, Copy)]
pub struct Plane<'a, T> {
    items: &'a [T],
    pub width: usize,
    stride: usize,
}

impl<'a, T> Plane<'a, T> {
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [T] {
        &self.items[index * self.stride..][..self.width]
    }
}

/// An output of which several threads write interleaved parts, which slices cannot express.
pub struct SharedOutput<'a> {
    start: *mut f32,
    length: usize,
    borrowed: PhantomData<&'a mut [f32]>,
}

// SAFETY: the callers of `part` promise that no two threads use the same values.
unsafe impl Sync for SharedOutput<'_> {}

impl<'a> SharedOutput<'a> {
    pub fn new(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), length: values.len(), borrowed: PhantomData }
    }

    /// # Safety
    ///
    /// No other part that overlaps this one may be in use.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    pub unsafe fn part(&self, offset: usize, length: usize) -> &mut [f32] {
        assert!(offset <= self.length && length <= self.length - offset);
        // SAFETY: the part lies within the borrowed values, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(offset), length) }
    }
}
