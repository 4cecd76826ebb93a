//! The commands as tools for coding agents.

pub fn serve(_common: &crate::commands::Common) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
