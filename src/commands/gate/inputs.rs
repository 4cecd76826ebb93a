//! From the paths, globs and folders that the user names to the results in them.

use std::fs::Metadata;
use std::io::Read;
use std::time::SystemTime;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::{self, Format, ReadError};
use crate::model::{Fingerprint, Problem, ResultFile};
use crate::process::console;
use crate::report::{junit, style};
use crate::workspace::{Identifier, files};

pub const STDIN: &str = "-";
/// An empty file with such a name is what a killed runner leaves, even in a folder.
const REPORT_EXTENSIONS: [&str; 5] = ["json", "jsonl", "ndjson", "tap", "xml"];

#[derive(Debug)]
pub struct Input {
    pub path: Utf8PathBuf,
    /// It was found in a folder, so it may be something other than results.
    pub in_folder: bool,
    is_retry: bool,
}

/// Gives the tests of `files` their ids. Where a file lies tells where their paths start.
pub fn identify(files: &mut [ResultFile], identifier: &Identifier) {
    for ResultFile { path, results, .. } in files {
        identifier.identify(results, Some(&**path).filter(|path| *path != STDIN));
    }
}

/// Each file once: the `first` in the order given, and then the `retried`. `ours` are files that we
/// write, which an earlier call may have left among them.
pub fn expand(
    first: &[Utf8PathBuf],
    retried: &[Utf8PathBuf],
    ours: &[Utf8PathBuf],
) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    // A retry may lie in the folder of the first run, so it is claimed first.
    for (path, at) in retried.iter().chain(first).zip(0..) {
        let (paths, in_folder) = if path.is_dir() {
            (walk(path, None), true)
        } else if path == STDIN || path.exists() || !is_glob(path.as_str()) {
            (vec![path.clone()], false)
        } else {
            (glob(path)?, false)
        };
        let is_retry = at < retried.len();
        inputs.extend(paths.into_iter().map(|path| Input { path, in_folder, is_retry }));
    }
    let real = |path: &Utf8PathBuf| files::canonical(path).unwrap_or_else(|_| path.clone());
    let ours: Vec<_> = ours.iter().map(real).collect();
    let mut seen = foldhash::HashSet::default();
    let mut outputs = Vec::new();
    inputs.retain(|input| {
        let path = real(&input.path);
        let is_output = input.path != STDIN && ours.contains(&path);
        outputs.extend(is_output.then(|| input.path.clone()));
        !is_output && seen.insert(path)
    });
    let is_theirs = |head: Vec<u8>| formats::detect(&head).is_some() && !junit::is_ours(&head);
    if let Some(path) = outputs.iter().find(|path| files::head(path).is_ok_and(is_theirs)) {
        let both = format!("{path} holds results, and would be overwritten");
        return Err(Problem::usage(both).help("write the judged results to another file").into());
    }
    inputs.sort_by_key(|input| input.is_retry);
    Ok(inputs)
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// Result files are often ignored by git, so nothing is filtered but git's own folder.
fn walk(dir: &Utf8Path, depth: Option<usize>) -> Vec<Utf8PathBuf> {
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.standard_filters(false).max_depth(depth).filter_entry(|entry| entry.file_name() != ".git");
    let paths = walk.sort_by_file_name(Ord::cmp).build().flatten().map(ignore::DirEntry::into_path);
    paths.filter(|path| path.is_file()).filter_map(|path| path.try_into().ok()).collect()
}

fn glob(pattern: &Utf8Path) -> Result<Vec<Utf8PathBuf>, Problem> {
    let fixed = pattern.components().take_while(|part| !is_glob(part.as_str())).count();
    let base: Utf8PathBuf = pattern.components().take(fixed).collect();
    let rest: Vec<_> = pattern.iter().skip(fixed).collect();
    let matcher = globset::GlobBuilder::new(&rest.join("/")).literal_separator(true).build();
    let matcher = matcher.map_err(|error| Problem::usage(error.to_string()))?.compile_matcher();
    let base = if base == "" { ".".into() } else { base };
    let mut found = walk(&base, (!rest.contains(&"**")).then_some(rest.len()));
    found.retain(|path| path.strip_prefix(&base).is_ok_and(|inside| matcher.is_match(inside)));
    if found.is_empty() {
        return Err(Problem::usage(format!("no file matches {pattern}")).help(NEVER_WRITTEN));
    }
    Ok(found)
}

const NEVER_WRITTEN: &str =
    "the tests may have failed before they wrote results; see their own output";

/// Reads all of `inputs`, or none.
pub fn read(inputs: &[Input], format: Option<Format>) -> Result<Vec<ResultFile>, Problem> {
    let mut sources = Vec::new();
    for Input { path, in_folder, is_retry } in inputs {
        let is_report =
            path.extension().is_some_and(|extension| REPORT_EXTENSIONS.contains(&extension));
        match read_one(path, format) {
            Ok(file) => sources.push(ResultFile { is_retry: *is_retry, ..file }),
            Err(error)
                if *in_folder
                    && (error.is_other_file()
                        || (matches!(error, ReadError::Empty) && !is_report)) =>
            {
                console::progress(
                    "Ignoring",
                    format_args!("{}: {error}", style::inert(path.as_str())),
                );
            }
            Err(error) => {
                let help = match error {
                    ReadError::Empty | ReadError::Io(_) => NEVER_WRITTEN,
                    _ => {
                        "`cargo flaky gate --help` lists the formats, and docs/formats.md how to write each"
                    }
                };
                let name = if path == STDIN { "standard input" } else { path.as_str() };
                return Err(
                    Problem::usage(format!("cannot read results from {name}\n{error}")).help(help)
                );
            }
        }
    }
    if sources.is_empty() {
        return Err(Problem::usage("there are no test results in the folder").help(NEVER_WRITTEN));
    } else if sources.iter().all(|file| file.is_retry) {
        let help = "give the first run's results as FILE, and only its retries with --retried";
        return Err(Problem::usage("there are no results but those of retries").help(help));
    }
    Ok(sources)
}

fn read_one(path: &Utf8Path, format: Option<Format>) -> Result<ResultFile, ReadError> {
    let (reader, found): (Box<dyn Read>, _) = if path == STDIN {
        (Box::new(std::io::stdin().lock()), None)
    } else {
        let file = std::fs::File::open(path)?;
        let found = file.metadata()?;
        (Box::new(file), Some(found).filter(Metadata::is_file))
    };
    let mut hashing = Hashing { reader, hasher: blake3::Hasher::new() };
    let results = formats::read(&mut hashing, format)?;
    let contents = hashing.hasher.finalize().into();
    let written = found.as_ref().and_then(|found| found.modified().ok());
    Ok(ResultFile {
        path: path.to_owned(),
        results,
        is_retry: false,
        contents,
        identity: written.and_then(|written| identity(path, contents, written)),
        written,
        arrived: found.as_ref().and_then(last_touched).max(written),
    })
}

fn identity(path: &Utf8Path, contents: Fingerprint, written: SystemTime) -> Option<Fingerprint> {
    let written = written.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let path = files::canonical(path).ok()?;
    let written = written.as_nanos().to_le_bytes();
    Some(Fingerprint::of([path.as_str().as_bytes(), &contents.bytes(), &written]))
}

/// Unpacking an artifact sets the time of writing back, but cannot set this one.
#[cfg(unix)]
fn last_touched(found: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let seconds = found.ctime().try_into().ok()?;
    let since = std::time::Duration::new(seconds, found.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since)
}

#[cfg(not(unix))]
fn last_touched(found: &Metadata) -> Option<SystemTime> {
    found.created().ok()
}

struct Hashing<R> {
    reader: R,
    hasher: blake3::Hasher,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let read = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..read]);
        Ok(read)
    }
}
