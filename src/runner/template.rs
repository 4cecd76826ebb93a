//! Rerunning by a command template.
