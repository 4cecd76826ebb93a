//! Finding tests in source files: where they are, and which are marked `// TIMING:`.
