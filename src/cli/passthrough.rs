//! Setting the runner's arguments apart from ours, since clap cannot take them mixed.

use std::ffi::OsString;

/// For `run`, moves every argument that we do not define behind a `--` of our own, in order. The
/// user's `--` travels with them.
pub fn arrange(args: Vec<OsString>, mut cli: clap::Command) -> Vec<OsString> {
    let mut words = args.into_iter();
    let mut ours: Vec<_> = words.next().into_iter().collect();
    // Common options may stand before the subcommand.
    loop {
        let Some(word) = words.next() else { return ours };
        let values = values_after(&word, &cli);
        let is_run = word == "run";
        ours.push(word);
        match values {
            Some(values) => ours.extend(words.by_ref().take(values)),
            None if is_run => break,
            None => return ours.into_iter().chain(words).collect(),
        }
    }
    cli.build();
    let run = cli.find_subcommand("run").expect("`run` is a subcommand");
    let mut theirs = vec![OsString::from("--")];
    let mut words = apart(words.collect()).into_iter().peekable();
    let is_value = |word: &OsString| word == "-" || !word.as_encoded_bytes().starts_with(b"-");
    while let Some(word) = words.next() {
        match values_after(&word, run) {
            Some(_) if word == "--results" => {
                ours.extend(
                    [word].into_iter().chain(std::iter::from_fn(|| words.next_if(is_value))),
                );
            }
            Some(values) => ours.extend([word].into_iter().chain(words.by_ref().take(values))),
            None if word == "--" => theirs.extend([word].into_iter().chain(words.by_ref())),
            None => theirs.push(word),
        }
    }
    [ours, theirs].concat()
}

/// Splits words such as `-vrp` at their switches, of which some are ours and some the runner's.
fn apart(words: Vec<OsString>) -> Vec<OsString> {
    let (before, after) = words.split_at(words.iter().take_while(|word| *word != "--").count());
    let mut apart = Vec::new();
    for word in before {
        let Some(mut letters) = word.to_str().and_then(|word| word.strip_prefix('-')) else {
            apart.push(word.clone());
            continue;
        };
        while letters.len() > 1 && letters.starts_with(['q', 'r', 'v']) {
            apart.push(format!("-{}", &letters[..1]).into());
            letters = &letters[1..];
        }
        apart.push(format!("-{letters}").into());
    }
    [&apart, after].concat()
}

/// If `word` is an option of `command`, how many of the following words belong to it.
fn values_after(word: &OsString, command: &clap::Command) -> Option<usize> {
    let flag = word.to_str()?.strip_prefix('-')?;
    let mut options = command.get_arguments();
    let (option, joined) = match flag.strip_prefix('-') {
        Some(long) => {
            let name = long.split('=').next()?;
            let aliased = |option: &clap::Arg| {
                option.get_all_aliases().is_some_and(|all| all.contains(&name))
            };
            (
                options.find(|option| option.get_long() == Some(name) || aliased(option))?,
                name != long,
            )
        }
        None => {
            let letter = flag.chars().next()?;
            (options.find(|option| option.get_short() == Some(letter))?, flag.len() > 1)
        }
    };
    Some(usize::from(
        option.get_action().takes_values() && !joined && !option.is_require_equals_set(),
    ))
}
