//! `pin`.

use anyhow::Result;

use super::Common;
use crate::report::Message;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn execute(_args: &Args, _common: &Common) -> Result<Message> {
    anyhow::bail!("not built yet")
}
