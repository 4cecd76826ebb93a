//! A set of tests, by their numbers in a history.

use std::ops::Range;

use fixedbitset::FixedBitSet;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TestSet(FixedBitSet);

impl TestSet {
    pub fn from_ranges(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let ranges = Vec::from_iter(ranges.into_iter().filter(|range| !range.is_empty()));
        let mut bits =
            FixedBitSet::with_capacity(ranges.iter().map(|it| it.end).max().unwrap_or(0));
        ranges.into_iter().for_each(|range| bits.insert_range(range));
        Self(bits)
    }

    pub fn contains(&self, test: usize) -> bool {
        self.0.contains(test)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.0.ones()
    }

    pub fn without(&self, others: &Self) -> Self {
        let mut bits = self.0.clone();
        bits.difference_with(&others.0);
        Self(bits)
    }

    pub(super) fn add(&mut self, others: &Self) {
        self.0.union_with(&others.0);
    }

    pub fn count(&self) -> usize {
        self.0.count_ones(..)
    }
}

impl FromIterator<usize> for TestSet {
    fn from_iter<I: IntoIterator<Item = usize>>(tests: I) -> Self {
        Self::from_ranges(tests.into_iter().map(|test| test..test + 1))
    }
}
