//! Tests of the library through its public interface, one module a topic.

mod bugs;
mod check;
mod codegen_report;
mod compiled;
mod dataflow;
mod embedding;
mod generated;
mod layout;
mod lifting;
mod loops;
mod mutants;
mod op_reference;
mod opt;
mod pass_reference;
mod syntax;
mod verify;
