//! Annotations for GitHub Actions.
