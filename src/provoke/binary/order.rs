//! Getting libtest to run tests in the order that we want. It ignores the order of its arguments
//! but takes a seed to shuffle by, so we foresee the shuffle and look for a seed that suits.

use std::hash::{DefaultHasher, Hash, Hasher};

/// An order of tests in one process, in which the subject comes last.
pub struct Order {
    /// The others, as places in the list that was given.
    pub others: Vec<usize>,
    /// `None` for libtest's usual order, which is by name.
    pub shuffle: Option<u64>,
}

/// `variant` chooses among the orders of the others; 0 prefers the usual one.
pub fn subject_last(subject: &str, others: &[&str], variant: u64) -> Order {
    let mut sorted: Vec<_> = others.iter().copied().chain([subject]).zip(0..).collect();
    sorted.sort_unstable();
    let names = names_hash(sorted.iter().map(|(name, _)| *name));
    let usual: Vec<usize> = sorted.iter().map(|(_, place)| *place).collect();
    let mut shuffles = (variant << 32..).map(Some);
    let mut shuffle = if variant == 0 { None } else { shuffles.next().flatten() };
    loop {
        let order =
            shuffle.map_or_else(|| Some(usual.clone()), |seed| shuffled(&usual, seed, names));
        if let Some(mut order) = order
            && order.pop() == Some(others.len())
        {
            return Order { others: order, shuffle };
        }
        shuffle = shuffles.next().flatten();
    }
}

/// What libtest's `#[derive(Hash)]` makes of its list of padded names.
fn names_hash<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> u64 {
    const ALIGNED_NAME: isize = 2;
    const NO_PADDING: isize = 0;
    let mut hasher = DefaultHasher::new();
    names.len().hash(&mut hasher);
    names.for_each(|name| (ALIGNED_NAME, name, NO_PADDING).hash(&mut hasher));
    hasher.finish()
}

/// `None` as soon as the subject, whose place is the highest, has settled anywhere but last.
fn shuffled(usual: &[usize], mut state: u64, names: u64) -> Option<Vec<usize>> {
    let (mut order, last) = (usual.to_vec(), usual.len() - 1);
    for at in 0..last {
        let mut hasher = DefaultHasher::new();
        (state, names).hash(&mut hasher);
        state = hasher.finish();
        order.swap(at, at + (state % (usual.len() - at) as u64) as usize);
        if order[at] == last {
            return None;
        }
    }
    Some(order)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Job;

    /// With `--bench`, libtest names each test in its turn and runs none.
    fn order_of_this_binary(args: &[&str]) -> Vec<String> {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.env("RUSTC_BOOTSTRAP", "1").args(["--bench", "--test-threads=1"]).args(args);
        let printed = String::from_utf8(Job::new(command).output().unwrap()).unwrap();
        let names =
            printed.lines().filter_map(|line| line.strip_prefix("test ")?.split_once(" ... "));
        names.map(|(name, _)| name.to_owned()).collect()
    }

    #[test]
    fn libtest_runs_the_tests_in_the_order_that_was_foreseen() {
        let all = order_of_this_binary(&[]);
        let (subject, others) = all.split_first().unwrap();
        let others: Vec<_> = others.iter().map(String::as_str).collect();
        let order = subject_last(subject, &others, 3);
        let foreseen: Vec<_> =
            order.others.iter().map(|at| others[*at]).chain([&**subject]).collect();
        let seed = format!("--shuffle-seed={}", order.shuffle.unwrap());
        assert_eq!(order_of_this_binary(&["-Zunstable-options", &seed]), foreseen);
    }
}
