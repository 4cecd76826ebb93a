//! Finding the runner in a command, behind the programs and scripts that start it.

use camino::{Utf8Path, Utf8PathBuf};

use super::{Kind, Known, is_option};
use crate::workspace::{current_dir, files};

/// These pass our arguments and variables on to a runner on this machine. So does any `python…`.
const LAUNCHERS: &str = "bunx c8 conda corepack coverage cross-env dotenv env hatch mise nice node \
    npm npx nyc pdm pipenv pixi pnpm pnpx poetry py pypy pypy3 rye time timeout uv uvx xvfb-run yarn";
/// A launcher's options whose value may be called like a runner.
const NAMING: &[&str] = &["--with", "--from", "--group", "--extra", "--package", "-p", "-n", "-e"];
/// The short ways to run the script `test`.
const TEST: [&str; 3] = ["test", "t", "tst"];
/// With one of these, a package manager works in other packages than the nearest.
const ELSEWHERE: &[&str] = &[
    "--prefix",
    "--workspace",
    "--workspaces",
    "workspaces",
    "--workspace-root",
    "-w",
    "-ws",
    "--dir",
    "-C",
    "--cwd",
    "--recursive",
    "-r",
    "--filter",
    "-F",
];

pub fn find(words: &[String]) -> Option<Known> {
    let first = program(words.first()?);
    let is_launched = LAUNCHERS.split(' ').any(|it| it == first) || first.starts_with("python");
    let candidates = 0..if is_launched { words.len() } else { 1 };
    for at in candidates.filter(|at| *at == 0 || !NAMING.contains(&&*words[at - 1])) {
        let (kind, end) = match program(&words[at]) {
            "go" => {
                let test = if words.get(at + 1)? == "-C" { at + 3 } else { at + 1 };
                (Kind::Go, words.get(test).filter(|word| *word == "test").map(|_| test + 1)?)
            }
            "pytest" | "py.test" => (Kind::Pytest, at + 1),
            "jest" => (Kind::Jest, at + 1),
            "vitest" => (Kind::Vitest, at + 1),
            "npm" | "pnpm" | "yarn" => match script(words, at) {
                Some((text, end)) => return through_script(words, end, &text),
                None => continue,
            },
            _ => continue,
        };
        return Some(split_at(kind, words, end)).filter(runs_here);
    }
    None
}

fn is_manager(word: &str) -> bool {
    matches!(program(word), "npm" | "pnpm" | "yarn")
}

/// In several packages, each run of the runner would overwrite the results of the one before.
fn runs_here(known: &Known) -> bool {
    let mut manager_s = known.start.iter().skip_while(|word| !is_manager(word));
    !manager_s.any(|word| is_option(word, ELSEWHERE))
}

/// `jest` for `node_modules/jest/bin/jest.js` and for `jest@30`.
fn program(word: &str) -> &str {
    let name = Utf8Path::new(word).file_name().filter(|_| !word.contains('=')).unwrap_or_default();
    let name = name.split('@').next().unwrap_or(name);
    [".js", ".mjs", ".exe", ".cmd"].iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name)
}

/// The runner's arguments begin at `end`. npm keeps for itself every option before a `--`.
fn split_at(kind: Kind, words: &[String], end: usize) -> Known {
    let (mut start, mut args) = (words[..end].to_vec(), words[end..].to_vec());
    let uses = |name| start.iter().any(|word| program(word) == name);
    // So does `pnpm test`, but not `pnpm run test`.
    let is_pnpm_test = uses("pnpm") && !uses("run") && TEST.contains(&&*words[end - 1]);
    if uses("npm") && !start.iter().any(|word| word == "--") {
        let own = args.iter().position(|word| word == "--").unwrap_or(args.len());
        start.extend(args.drain(..own).chain(["--".to_owned()]));
        args.drain(..args.len().min(1));
    } else if uses("yarn") || is_pnpm_test {
        args.drain(..usize::from(args.first().is_some_and(|word| word == "--")));
    }
    if is_pnpm_test {
        start.splice(end - 1.., ["run", "test"].map(String::from));
    }
    Known { kind, start, args, fixed: Vec::new(), skipped: Vec::new() }
}

/// The folder of the `package.json` whose scripts a package manager runs.
pub fn package_folder() -> Option<Utf8PathBuf> {
    let here = current_dir().ok()?;
    here.ancestors().find(|dir| dir.join("package.json").is_file()).map(ToOwned::to_owned)
}

/// The script that the package manager at `at` runs, and where the words after its name begin.
fn script(words: &[String], at: usize) -> Option<(String, usize)> {
    let mut plain = (at + 1..words.len()).filter(|at| !words[*at].starts_with('-'));
    let first = plain.next()?;
    let (name, last) = match (program(&words[at]), &*words[first]) {
        (_, "run" | "run-script") => plain.next().map(|next| (&*words[next], next))?,
        ("npm" | "pnpm", name) if TEST.contains(&name) => ("test", first),
        ("npm", _) => return None,
        (_, name) => (name, first),
    };
    let manifest = files::read_text(&package_folder()?.join("package.json")).ok()??;
    let manifest: serde_json::Value = serde_json::from_str(&manifest).ok()?;
    Some((manifest["scripts"][name].as_str()?.to_owned(), last + 1))
}

/// Our arguments go to the end of the script, so the runner must be its last command, and its only one.
fn through_script(words: &[String], end: usize, text: &str) -> Option<Known> {
    let mut commands = text.rsplit("&&").map(|command| {
        let words = shlex::split(command)?;
        let words = words.iter().skip_while(|word| word.contains('='));
        let words = Vec::from_iter(words.cloned());
        (!words.iter().any(|word| is_manager(word)))
            .then(|| find(&words).map(|found| (found, words)))?
    });
    let (last, its_words) = commands.next()??;
    let is_operator = |word: &String| word.starts_with(['|', '&', '>', '<']) || word.ends_with(';');
    let found = split_at(last.kind, words, end);
    let is_plain = matches!(last.kind, Kind::Jest | Kind::Vitest)
        && !its_words.iter().any(is_operator)
        && commands.all(|earlier| earlier.is_none())
        && runs_here(&found);
    is_plain.then_some(Known { fixed: its_words[last.start.len() - 1..].to_vec(), ..found })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    fn shown(known: Option<Known>) -> Option<String> {
        known.map(|it| format!("{:?}: {} | {}", it.kind, it.start.join(" "), it.args.join(" ")))
    }

    #[test]
    fn a_runner_is_found_behind_its_launchers() {
        for (line, wanted) in [
            ("go -C api test -race ./...", "Go: go -C api test | -race ./..."),
            ("env A=go .venv/bin/pytest -x", "Pytest: env A=go .venv/bin/pytest | -x"),
            ("python3.12 -m pytest jest", "Pytest: python3.12 -m pytest | jest"),
            ("uv run --with pytest pytest", "Pytest: uv run --with pytest pytest | "),
            ("poetry run pytest tests", "Pytest: poetry run pytest | tests"),
            ("npx --no -- vitest@4 run", "Vitest: npx --no -- vitest@4 | run"),
            ("node -r a bin/jest.js -i", "Jest: node -r a bin/jest.js | -i"),
            ("npm exec jest --silent -- -i", "Jest: npm exec jest --silent -- | -i"),
            ("pnpm exec vitest run", "Vitest: pnpm exec vitest | run"),
        ] {
            assert_eq!(shown(find(&words(line))).as_deref(), Some(wanted));
        }
        for line in ["make pytest", "docker run app pytest", "go vet ./...", "pnpm -r exec jest"] {
            assert_eq!(find(&words(line)), None, "{line}");
        }
    }

    #[test]
    fn a_script_counts_only_if_our_arguments_reach_its_one_runner() {
        let through = |line, script| shown(through_script(&words(line), 2, script));
        for (line, script, wanted) in [
            ("npm test", "tsc && NODE_ENV=test jest --ci", "Jest: npm test -- | "),
            ("npm test -s -- -i", "cross-env A=b jest", "Jest: npm test -s -- | -i"),
            ("yarn test -- src", "vitest run", "Vitest: yarn test | src"),
            ("pnpm t -- src", "vitest", "Vitest: pnpm run test | src"),
            ("pnpm unit src", "vitest", "Vitest: pnpm unit | src"),
        ] {
            assert_eq!(through(line, script).as_deref(), Some(wanted));
        }
        for script in ["jest && tsc", "jest || true", "jest a && jest b", "npm run jest", "mocha"] {
            assert_eq!(through("npm test", script), None, "{script}");
        }
        assert_eq!(through("npm test -w api", "jest"), None);
    }
}
