//! Tests of the library through its public interface, one module a topic.

mod check;
mod compiled;
mod dataflow;
mod op_reference;
mod syntax;
mod verify;
