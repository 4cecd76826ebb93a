//! Where tests run. Each environment has a history of its own.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Environment {
    /// Such as `linux-x86_64`.
    pub platform: String,
    /// The `--env` label.
    pub label: Option<String>,
}

impl Environment {
    pub fn here(label: Option<&str>) -> Self {
        Self {
            platform: format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH),
            label: label.filter(|label| !label.is_empty()).map(str::to_owned),
        }
    }
}

impl fmt::Display for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.platform)?;
        self.label.as_ref().map_or(Ok(()), |label| write!(f, " {label}"))
    }
}
