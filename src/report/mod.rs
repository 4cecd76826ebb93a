//! Pure renderers: values in, text out.

pub mod bisect;
pub mod diagnosis;
pub mod github;
pub mod history;
pub mod html;
pub mod issues;
pub mod junit;
pub mod markdown;
mod overview;
pub mod past_runs;
pub mod pins;
pub mod prompt;
pub mod status;
pub mod style;
pub mod summary;
pub mod trial;
pub mod verify;

use serde_json::Value;

use crate::model::Exit;

/// What a command returns.
pub trait Show {
    /// With colours; the front removes them where they do not belong.
    fn terminal(&self) -> String;

    /// An object. The front adds `schema`.
    fn json(&self) -> Value;

    fn exit(&self) -> Exit {
        Exit::Green
    }

    fn markdown(&self) -> String {
        markdown::code_block(&crate::model::text::strip_colour(&self.terminal()))
    }
}

/// A plain answer.
pub struct Message {
    pub text: String,
    pub json: Value,
    pub exit: Exit,
}

impl Message {
    pub fn new(text: impl Into<String>, json: Value) -> Self {
        Self { text: text.into(), json, exit: Exit::Green }
    }
}

impl Show for Message {
    fn terminal(&self) -> String {
        format!("{}\n", self.text.trim_end())
    }

    fn json(&self) -> Value {
        self.json.clone()
    }

    fn exit(&self) -> Exit {
        self.exit
    }
}
