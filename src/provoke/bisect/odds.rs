//! The odds that each commit is the one that brought a flaky test. One failure convicts a commit;
//! passes only make it and its ancestors less likely.

use foldhash::HashMap;

use crate::judge::stats;
use crate::model::bisection::Commit;

/// What is known of one commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known {
    Fails,
    /// The chance that it would have passed as it did if it had the flake: 1 if it is untried.
    Passed(f64),
    Untestable,
}

/// The commits by their place in the range. The first is the good one, which stands for all older
/// commits as well, and so comes before every other.
pub struct Graph {
    parents: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(range: &[Commit]) -> Self {
        let places: HashMap<_, _> = range.iter().zip(0..).map(|(c, at)| (&c.id, at)).collect();
        let parents = |commit: &'_ Commit| match &commit.parents[..] {
            [] => vec![0],
            parents => parents.iter().map(|id| places.get(id).copied().unwrap_or(0)).collect(),
        };
        Self {
            parents: [Vec::new()].into_iter().chain(range.iter().skip(1).map(parents)).collect(),
        }
    }

    pub fn parents(&self, commit: usize) -> &[usize] {
        &self.parents[commit]
    }

    /// For each commit, whether `commit` has its changes.
    fn within(&self, commit: usize) -> Vec<bool> {
        let mut within = vec![false; self.parents.len()];
        within[commit] = true;
        for at in (0..=commit).rev() {
            if within[at] {
                self.parents[at].iter().for_each(|parent| within[*parent] = true);
            }
        }
        within
    }

    /// Each commit's share of the blame.
    pub fn odds(&self, known: &[Known]) -> Vec<f64> {
        let mut odds = vec![1.0; known.len()];
        for (commit, known) in known.iter().enumerate() {
            let (inside, outside) = match *known {
                Known::Fails => (1.0, 0.0),
                // Never quite nothing: a later failure further back must be able to overrule it.
                Known::Passed(chance) if chance < 1.0 => (chance.max(1e-9), 1.0),
                Known::Passed(_) | Known::Untestable => continue,
            };
            for (odds, within) in odds.iter_mut().zip(self.within(commit)) {
                *odds *= if within { inside } else { outside };
            }
            let total = odds.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            odds.iter_mut().for_each(|odds| *odds /= total);
        }
        odds
    }

    /// The commit whose result would tell most, unless none is in doubt.
    pub fn next(&self, known: &[Known]) -> Option<usize> {
        let odds = self.odds(known);
        let mut flaky = Vec::with_capacity(odds.len());
        for (commit, parents) in self.parents.iter().enumerate() {
            flaky.push(match parents[..] {
                [parent] => odds[commit] + flaky[parent],
                _ => odds
                    .iter()
                    .zip(self.within(commit))
                    .filter(|(_, is)| *is)
                    .map(|(odds, _)| odds)
                    .sum(),
            });
        }
        let doubt = |commit: usize| f64::min(flaky[commit], 1.0 - flaky[commit]);
        let skipped: Vec<_> =
            (0..known.len()).filter(|at| known[*at] == Known::Untestable).collect();
        // Commits that do not build come in stretches, so those near one are tried last.
        let worth = |commit: usize| {
            let distance = skipped.iter().map(|at| at.abs_diff(commit)).min().unwrap_or(1);
            doubt(commit) * distance as f64 / (distance + skipped.len()) as f64
        };
        let open = (0..known.len())
            .filter(|at| known[*at] != Known::Untestable && doubt(*at) > stats::PROVEN);
        open.max_by(|a, b| worth(*a).total_cmp(&worth(*b)))
    }

    /// The commits that may still be to blame.
    pub fn suspects(&self, known: &[Known]) -> Vec<(usize, f64)> {
        let odds = self.odds(known);
        let worst = odds.iter().copied().fold(0.0, f64::max);
        odds.into_iter().enumerate().filter(|(_, odds)| *odds > worst * stats::LIKELY).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A history in which every fourth commit or so is a merge.
    fn random_graph(rng: &mut fastrand::Rng, size: usize) -> Graph {
        let parents = |at: usize| match at {
            0 => vec![],
            _ if rng.u8(..4) == 0 => vec![at - 1, rng.usize(..at)],
            _ => vec![at.saturating_sub(rng.usize(1..4))],
        };
        Graph { parents: (0..size).map(parents).collect() }
    }

    #[test]
    fn finds_the_culprit_among_merges_although_flaky_commits_sometimes_pass() {
        let mut rng = fastrand::Rng::with_seed(1);
        let right = (0..500).filter(|_| {
            let graph = random_graph(&mut rng, 64);
            let range: Vec<_> = (1..64).filter(|at| graph.within(63)[*at]).collect();
            let culprit = range[rng.usize(..range.len())];
            let mut known = vec![Known::Passed(1.0); 64];
            known[63] = Known::Fails;
            while let Some(commit) = graph.next(&known) {
                known[commit] = match known[commit] {
                    _ if graph.within(commit)[culprit] && rng.f64() > 0.3 => Known::Fails,
                    Known::Passed(chance) => Known::Passed(chance * 0.3),
                    settled => panic!("{commit} is tried again after {settled:?}"),
                };
            }
            graph.suspects(&known).iter().map(|(at, _)| *at).eq([culprit])
        });
        assert!(right.count() >= 490);
    }

    #[test]
    fn a_skipped_commit_before_the_first_failure_leaves_both_in_doubt() {
        let graph = Graph { parents: vec![vec![], vec![0], vec![1], vec![2]] };
        let known = [Known::Passed(1.0), Known::Passed(0.0), Known::Untestable, Known::Fails];
        assert_eq!(graph.next(&known), None);
        assert_eq!(graph.suspects(&known).iter().map(|(at, _)| *at).collect::<Vec<_>>(), [2, 3]);
    }
}
