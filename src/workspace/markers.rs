//! Finding test functions in the source: where each is defined, and whether `// TIMING:` marks it.

use std::ops::{Range, RangeInclusive};

use camino::{Utf8Path, Utf8PathBuf};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, Item, ItemMod, Lit, Meta, Token};

use super::{Workspace, files};
use crate::model::{Location, TestId};

const MARKER: &str = "TIMING:";
/// A `#[path]` can name its own file.
const DEEPEST: usize = 32;

/// A function, or a macro call that may define some.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// Its path within the target, as libtest names a test.
    pub name: String,
    pub file: Utf8PathBuf,
    /// The line of its name.
    pub line: u32,
    /// The bytes of its braces and all between them.
    pub body: Range<usize>,
    pub marked: bool,
    pub ignore: Option<Ignore>,
}

/// An `#[ignore]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Ignore {
    pub line: usize,
    /// Empty if it gives none.
    pub reason: String,
    /// It is in a `cfg_attr`.
    pub is_conditional: bool,
}

/// The functions of one target.
#[derive(Debug, Default)]
pub struct Functions(Vec<Definition>);

impl Functions {
    /// Follows the modules from a target's root file. A file that cannot be read or parsed adds
    /// nothing: it is not compiled on this platform, or the build has said so already.
    pub fn of(root: &Utf8Path) -> Self {
        let mut functions = Self::default();
        functions.read(root, root.parent().unwrap_or(root), "", 0);
        functions
    }

    /// Those of the target whose test binary is `suite`.
    pub fn of_suite(workspace: &Workspace, suite: &str) -> Self {
        let target = workspace.cargo.as_ref().and_then(|cargo| cargo.target_of(suite));
        target.map(|(_, target)| Self::of(&target.src_path)).unwrap_or_default()
    }

    /// The functions that could be the test `name`; `cfg` may choose between several. rstest and
    /// test-case make a module of a function, with a test for each case.
    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Definition> {
        let exact = self.0.iter().any(|function| function.name == name);
        self.0.iter().filter(move |function| match name.strip_prefix(&function.name) {
            Some(rest) => rest.is_empty() || (!exact && rest.starts_with("::")),
            None => false,
        })
    }

    pub fn find(&self, name: &str) -> Option<Definition> {
        self.named(&plain(name)).last().cloned()
    }

    pub fn is_marked(&self, name: &str) -> bool {
        self.named(&plain(name)).any(|function| function.marked)
    }

    /// `children` is the folder of the file's own modules.
    fn read(&mut self, file: &Utf8Path, children: &Utf8Path, prefix: &str, depth: usize) {
        let Ok(Some(text)) = files::read_text(file) else { return };
        let Ok(parsed) = syn::parse_file(&text) else { return };
        let source = ParsedFile { file, markers: marker_lines(&text), depth };
        let scope = Scope { prefix, children, paths: file.parent().unwrap_or(file), opens: 0 };
        self.walk(&parsed.items, &source, &scope);
    }

    fn walk(&mut self, items: &[Item], source: &ParsedFile, scope: &Scope) {
        // A comment belongs to the item below it, unless it trails the one before.
        let mut previous_end = scope.opens;
        for item in items {
            let lines = item.span().start().line..=item.span().end().line;
            let reach = (previous_end + 1).min(*lines.start())..=*lines.end();
            previous_end = *lines.end();
            match item {
                Item::Fn(function) => {
                    let body = function.block.brace_token.span.join();
                    let ignore = function.attrs.iter().find_map(ignore_attribute);
                    self.add(&function.sig.ident, body, ignore, source, scope, &reach);
                }
                Item::Mod(module) => self.enter(module, source, scope),
                Item::Macro(call) if call.ident.is_none() => {
                    self.scan(call.mac.tokens.clone(), *reach.start(), source, scope);
                }
                _ => {}
            }
        }
    }

    fn add(
        &mut self,
        name: &syn::Ident,
        body: proc_macro2::Span,
        ignore: Option<Ignore>,
        source: &ParsedFile,
        scope: &Scope,
        reach: &RangeInclusive<usize>,
    ) {
        self.0.push(Definition {
            name: format!("{}{}", scope.prefix, plain(&name.to_string())),
            file: source.file.to_owned(),
            line: name.span().start().line as u32,
            body: body.byte_range(),
            ignore,
            marked: source.markers.iter().any(|line| reach.contains(line)),
        });
    }

    /// Looks for `fn NAME … { … }` in a macro call such as `proptest!`, whose syntax is its own.
    fn scan(
        &mut self,
        tokens: proc_macro2::TokenStream,
        mut from: usize,
        source: &ParsedFile,
        scope: &Scope,
    ) {
        use proc_macro2::{Delimiter, TokenTree};
        let (mut name, mut after_fn) = (None, false);
        for token in tokens {
            match &token {
                TokenTree::Ident(word) if after_fn => name = Some(word.clone()),
                TokenTree::Group(body) if body.delimiter() == Delimiter::Brace => {
                    let end = body.span().end().line;
                    match name.take() {
                        Some(name) => {
                            self.add(&name, body.span(), None, source, scope, &(from..=end))
                        }
                        None => self.scan(body.stream(), from, source, scope),
                    }
                    from = end + 1;
                }
                _ => {}
            }
            after_fn = matches!(&token, TokenTree::Ident(word) if word == "fn");
        }
    }

    fn enter(&mut self, module: &ItemMod, source: &ParsedFile, scope: &Scope) {
        let name = plain(&module.ident.to_string());
        let prefix = &format!("{}{name}::", scope.prefix);
        let path = path_attribute(&module.attrs).map(|path| scope.paths.join(path));
        let children = &scope.children.join(&name);
        match (&module.content, path) {
            (Some((braces, items)), path) => {
                let children = path.as_ref().unwrap_or(children);
                let opens = braces.span.open().start().line;
                self.walk(items, source, &Scope { prefix, children, paths: children, opens });
            }
            _ if source.depth >= DEEPEST => {}
            (None, Some(file)) => {
                self.read(&file, file.parent().unwrap_or(&file), prefix, source.depth + 1)
            }
            (None, None) => {
                for file in [children.with_extension("rs"), children.join("mod.rs")] {
                    self.read(&file, children, prefix, source.depth + 1);
                }
            }
        }
    }
}

/// Where `test` is defined, relative to the workspace root.
pub fn locate(workspace: &Workspace, test: &TestId) -> Option<Location> {
    let found = Functions::of_suite(workspace, &test.suite).find(&test.name)?;
    let file = files::canonical(&found.file).unwrap_or(found.file);
    let file = file.strip_prefix(&workspace.root).unwrap_or(&file);
    Some(Location { file: file.as_str().replace('\\', "/"), line: Some(found.line) })
}

struct ParsedFile<'a> {
    file: &'a Utf8Path,
    markers: Vec<usize>,
    depth: usize,
}

/// A module: its path, the folders that `mod` and `#[path]` start from, and its first line.
struct Scope<'a> {
    prefix: &'a str,
    children: &'a Utf8Path,
    paths: &'a Utf8Path,
    opens: usize,
}

fn plain(name: &str) -> String {
    name.replace("r#", "")
}

fn ignore_attribute(attribute: &Attribute) -> Option<Ignore> {
    let is_conditional = attribute.path().is_ident("cfg_attr");
    let within = || attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).ok();
    let metas =
        if is_conditional { Vec::from_iter(within()?) } else { vec![attribute.meta.clone()] };
    let meta = metas.iter().find(|meta| meta.path().is_ident("ignore"))?;
    let line = attribute.span().start().line;
    Some(Ignore { line, reason: text_of(meta).unwrap_or_default(), is_conditional })
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    text_of(&attribute.meta)
}

/// The text in `name = "text"`.
fn text_of(meta: &Meta) -> Option<String> {
    match &meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

/// The lines that have a marker in a comment. The parser drops comments, so these are the ones in
/// the text that no string covers.
fn marker_lines(text: &str) -> Vec<usize> {
    let mut strings = Vec::new();
    if text.contains(MARKER) {
        collect_strings(text.parse().unwrap_or_default(), &mut strings);
    }
    let is_marker = |at: usize| text[..at].trim_end_matches([' ', '\t']).ends_with("//");
    let markers = text.match_indices(MARKER).map(|(at, _)| at).filter(|at| is_marker(*at));
    let in_comments = markers.filter(|at| !strings.iter().any(|string| string.contains(at)));
    in_comments.map(|at| text[..at].matches('\n').count() + 1).collect()
}

fn collect_strings(tokens: proc_macro2::TokenStream, found: &mut Vec<Range<usize>>) {
    for token in tokens {
        match token {
            proc_macro2::TokenTree::Group(group) => collect_strings(group.stream(), found),
            // A doc comment reads as a string too.
            proc_macro2::TokenTree::Literal(literal)
                if !literal.span().source_text().is_some_and(|text| text.starts_with("///")) =>
            {
                found.push(literal.span().byte_range());
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn functions(sources: &[(&str, &str)]) -> Functions {
        let dir = tempfile::tempdir().unwrap();
        let root = Utf8Path::from_path(dir.path()).unwrap();
        for (path, text) in sources {
            files::replace(&root.join(path), text.as_bytes()).unwrap();
        }
        Functions::of(&root.join("lib.rs"))
    }

    fn marked(source: &str) -> Vec<String> {
        let all = functions(&[("lib.rs", source)]).0.into_iter();
        all.filter(|function| function.marked).map(|function| function.name).collect()
    }

    #[test]
    fn a_marker_counts_above_a_test_among_its_attributes_and_in_its_body() {
        let source = "// TIMING: a\n// more\n#[test]\nfn above() {}\n\
            #[test]\nfn plain() {}\n\
            #[tokio::test]\n//TIMING: b\n#[ignore]\nasync fn among() {}\n\
            /// TIMING: c\n#[test]\nfn documented() {}\n\
            mod outer { mod inner {\n#[test]\nfn body() {\n wait(); // TIMING: d\n}\n} }\n\
            #[test] fn trailing() {} // TIMING: e\n#[test]\nfn last() {}\n";
        let expected = ["above", "among", "documented", "outer::inner::body", "trailing"];
        assert_eq!(marked(source), expected);
        assert_eq!(marked(&format!("\u{feff}{}", source.replace('\n', "\r\n"))), expected);
    }

    #[test]
    fn a_marker_in_a_string_or_on_another_item_marks_no_test() {
        let source = "// TIMING: a\nconst WAIT: u8 = 1;\n\
            #[test]\nfn quoting() { let _ = (\"é\", r#\"\n// TIMING: b\n\"#); }\n\
            // About the TIMING: nothing\n#[test]\nfn mentioning() {}\n";
        assert_eq!(marked(source), [""; 0]);
    }

    #[test]
    fn tests_are_found_in_module_files_macro_calls_and_generated_cases() {
        let found = functions(&[
            ("lib.rs", "mod a; #[path = \"other/place.rs\"] mod b; mod absent;"),
            ("a.rs", "mod r#loop;"),
            ("a/loop/mod.rs", "\n// TIMING:\n#[rstest]\nfn cases() {}"),
            (
                "other/place.rs",
                "proptest! {\nfn no(n in 0..9) {}\n// TIMING:\nfn yes(n in 0..9) {}\n}",
            ),
        ]);
        assert_eq!(found.find("a::r#loop::cases::case_1").unwrap().line, 4);
        assert!(found.is_marked("a::r#loop::cases::case_1") && found.is_marked("b::yes"));
        assert!(!found.is_marked("b::no") && found.find("a::r#loop::cases_2").is_none());
    }
}
