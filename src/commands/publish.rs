//! Handing a judged run to the CI service: a job summary and annotations.

use super::Context;
use crate::model::Judgement;

pub fn to_ci(_context: &Context, _judgement: &Judgement) {}
