//! The prompt for a coding agent.
