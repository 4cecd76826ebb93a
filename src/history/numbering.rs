//! Carries tests from one file's numbers over to those of another list of names.

use std::ops::Range;

use super::segment::Spans;

const UNKNOWN: u32 = u32::MAX;

/// Asks for a test's new number only once. Neighbours mostly stay neighbours, and it remembers how
/// far, so that a thousand sets of tests which differ in a few tests do not each cost a pass over all.
pub struct Renumbering {
    numbers: Vec<u32>,
    /// The new numbers are known to be consecutive from a test up to this one, if it is greater.
    reach: Vec<u32>,
    guess: usize,
}

impl Renumbering {
    pub fn new(tests: usize) -> Self {
        Self { numbers: vec![UNKNOWN; tests], reach: vec![0; tests], guess: 0 }
    }

    /// `number` gets the old number and a guess at the new one, which is cheaper to check than a
    /// name is to look up.
    pub fn test(&mut self, old: u32, number: &mut impl FnMut(usize, usize) -> usize) -> u32 {
        let new = &mut self.numbers[old as usize];
        if *new == UNKNOWN {
            *new = number(old as usize, self.guess) as u32;
            self.guess = *new as usize + 1;
        }
        *new
    }

    /// The new numbers of the tests in `old`, in no order.
    pub fn test_set(
        &mut self,
        old: &Spans,
        number: &mut impl FnMut(usize, usize) -> usize,
    ) -> Vec<Range<u32>> {
        let mut spans = Vec::new();
        for &Range { mut start, end } in old {
            while start < end {
                let first = self.test(start, number);
                let mut next = start;
                while next < end && self.test(next, number) == first + (next - start) {
                    next = self.reach[next as usize].max(next + 1);
                }
                self.reach[start as usize] = next;
                spans.push(first..first + (next.min(end) - start));
                start = next;
            }
        }
        spans
    }
}

/// Sorts `spans`, and joins those that touch.
pub fn in_order(mut spans: Vec<Range<u32>>) -> Spans {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let joins = later.start <= earlier.end;
        if joins {
            earlier.end = earlier.end.max(later.end);
        }
        joins
    });
    spans
}

#[cfg(test)]
#[test]
fn test_sets_hold_exactly_the_new_numbers() {
    use std::collections::BTreeSet;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        // Mostly consecutive, with jumps and repeats.
        let mut next = 0;
        let mut step = |_| {
            next = if random.u8(..6) == 0 { random.usize(..60) } else { next + 1 };
            next
        };
        let new: Vec<_> = (0..60).map(&mut step).collect();
        let mut renumbering = Renumbering::new(new.len());
        for _ in 0..10 {
            let cuts: BTreeSet<_> = (0..6).map(|_| random.u32(..=60)).collect();
            let cuts = Vec::from_iter(cuts);
            let old: Spans = cuts.chunks_exact(2).map(|pair| pair[0]..pair[1]).collect();
            let found = in_order(renumbering.test_set(&old, &mut |test, _| new[test]));
            let wanted = old.into_iter().flatten().map(|test| new[test as usize] as u32);
            assert!(found.into_iter().flatten().eq(wanted.collect::<BTreeSet<_>>()));
        }
    }
}
