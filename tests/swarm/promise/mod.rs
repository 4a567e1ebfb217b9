//! Exit status 0 means that every output is exactly what one undisturbed process would have written. Otherwise the
//! output, the report and the last line of stderr say what is missing.

mod absence;
mod counts;
mod inputs;
mod joining;
mod outputs;
mod scene;
mod secrets;
mod slow_tuples;
mod stalls;
