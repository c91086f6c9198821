//! Tests of the library through its public interface, one module a topic.

mod check;
mod compiled;
mod dataflow;
mod generated;
mod op_reference;
mod opt;
mod pass_reference;
mod syntax;
mod verify;
