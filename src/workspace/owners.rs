//! Who owns a file, by CODEOWNERS.
