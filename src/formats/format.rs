//! The result formats, by the names that `--format` takes.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Junit,
    CargoTest,
    LibtestJson,
    NextestJson,
    NextestText,
    GoJson,
    GoText,
    PytestText,
    PytestJson,
    PytestReportLog,
    JestJson,
    JestText,
    VitestText,
    MochaJson,
    CypressJson,
    PlaywrightJson,
    Tap,
    NodeSpec,
    BunText,
    SwiftText,
}

impl Format {
    /// Whether a user who names this format means `other` too.
    pub(super) fn covers(self, other: Self) -> bool {
        use Format::*;
        self == other
            || matches!(
                (self, other),
                (PytestJson, PytestReportLog)
                    | (CypressJson, MochaJson)
                    | (MochaJson, CypressJson)
                    | (LibtestJson, NextestJson)
                    | (NextestJson, LibtestJson)
            )
    }
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        clap::ValueEnum::to_possible_value(self)
            .map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
