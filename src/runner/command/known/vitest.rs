//! Vitest's arguments. It refuses a second value for an option, so our reporter changes the settings.

use anyhow::Result;

use super::{Known, Part, with_options};
use crate::runner::command::Scratch;

pub fn arguments(known: &Known, part: Part, scratch: &Scratch) -> Result<Vec<String>> {
    // Vite leaves a file in such a folder to Node, which loads it sooner.
    let reporter =
        scratch.write("node_modules/reporter.mjs", include_str!("vitest_reporter.mjs"))?;
    let mut ours = vec![format!("--reporter={reporter}")];
    let mut add = |name: &str, value: &str| {
        ours.extend((!known.has(&[name])).then(|| format!("{name}{value}")));
    };
    add("--run", "");
    // Vitest's usual reporters, which ours replaces if the settings name others.
    add("--reporter", "=default");
    if std::env::var_os("GITHUB_ACTIONS").is_some_and(|it| it == "true") {
        add("--reporter", "=github-actions");
    }
    if !matches!(part, Part::All) {
        // Coverage stays on, since a test may fail because of it, but the user's report must stay too.
        add("--coverage.reportsDirectory", &format!("={}", scratch.path.join("coverage")));
        add("--coverage.clean", "=false");
    }
    Ok(with_options(known.args.clone(), ours))
}
