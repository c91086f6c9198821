//! Imports ONNX models.
//!
//! `graph` walks the nodes, and `ops` has a translation for each op. A translation writes a
//! `formula`, and the `emitter` turns that into checked statements. What is `known` of small
//! tensors turns arithmetic on shapes into size expressions.
//!
//! ```no_run
//! # fn main() -> torsh_opt::diag::Result<()> {
//! use torsh_opt::onnx::{Inputs, Model};
//!
//! let model = Model::open("model.onnx".as_ref())?;
//! let module = model.import(Inputs::Any(&[]), "model.safetensors")?;
//! # Ok(()) }
//! ```

mod emitter;
mod formula;
mod graph;
mod known;
mod listing;
mod node;
mod ops;
mod proto;
mod signature;
mod storage;
mod support;

use crate::data::{self, Arg, Reader, unreadable};
use crate::diag::{Diagnostic, Result, Source};
use crate::ir::{Block, Exit, Expr, Func, Module, Name, ResultType, Shape, Type, Value};
use crate::transform::{remove_dead_code, specialize};
use bytes::Bytes;
use emitter::Emitter;
use formula::Tensor;
use graph::{Frame, Scope};
use known::Element;
use listing::Listing;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};
use signature::Sums;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A decoded model, all of whose ops have translations.
pub struct Model {
    graph: proto::Graph,
    functions: Vec<proto::Function>,
    /// The position of each function, by its domain, name and overload.
    function_positions: FxHashMap<[String; 3], usize>,
    opset: i64,
    /// Where external data is.
    folder: PathBuf,
    /// Files of external data that are in memory already, and so are not looked for on disk.
    pub files: FxHashMap<Name, Bytes>,
    /// How to get any other.
    reader: Reader,
    listing: Listing,
}

/// What an imported function is to be called with.
#[derive(Clone, Copy)]
pub enum Inputs<'a> {
    /// Any arguments that suit the [signature](Model::signature), once these sizes of it are fixed.
    Any(&'a [(Value, i64)]),
    /// These arguments. Others must have the same shapes, and the same values where those act as
    /// shapes, axes or conditions.
    Given(&'a [Arg<'a>]),
}

/// Whether `path` names an ONNX model.
pub fn is_model(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
}

impl Model {
    /// Decodes a file. The model keeps a [snapshot](data::snapshot) of it, and of its external data.
    pub fn open(path: &Path) -> Result<Self> {
        let mut model = Self::decode(data::snapshot(path)?, path)?;
        model.hold_external_files(data::snapshot);
        Ok(model)
    }

    /// Decodes the contents of the file at `path`, which is not read. Weights share these `bytes`.
    pub fn decode(bytes: Bytes, path: &Path) -> Result<Self> {
        let damaged = |cause: &dyn std::fmt::Display| {
            unreadable(path, "it is damaged, or is not an ONNX model").note(cause.to_string())
        };
        let proto::Model { graph, opsets, functions } =
            proto::Model::decode(bytes).map_err(|cause| damaged(&cause))?;
        let graph = graph.ok_or_else(|| damaged(&"it has no graph"))?;
        if opsets.is_empty() {
            return Err(damaged(&"it names no opset"));
        }
        let key = |it: &proto::Function| [&it.domain, &it.name, &it.overload].map(String::clone);
        let model = Self {
            opset: support::opset(&opsets)?.unwrap_or(support::NEWEST_OPSET),
            function_positions: functions.iter().map(key).zip(0..).collect(),
            folder: path.parent().unwrap_or(Path::new("")).into(),
            files: FxHashMap::default(),
            reader: data::snapshot,
            listing: Listing::new(&path.to_string_lossy(), &graph, &functions),
            graph,
            functions,
        };
        support::check(&model).map(|()| model)
    }

    /// The text that spans refer to: a line for each input and node.
    pub fn source(&self) -> &Source {
        &self.listing.source
    }

    /// A function without a body, whose parameters are the model's inputs.
    pub fn signature(&self) -> Result<Func> {
        signature::declare(self, Sums::Computed)
    }

    /// The name of each output, in the order of the results.
    pub fn output_names(&self) -> Vec<String> {
        self.graph.outputs.iter().map(|output| output.name.clone()).collect()
    }

    /// Translates the model into a valid module, whose entry is `@main`. The module holds the
    /// weights, and its text would look for them in `weight_file`.
    pub fn import(&self, inputs: Inputs, weight_file: &str) -> Result<Module> {
        self.import_pinning(inputs, weight_file).map(|(module, _)| module)
    }

    /// As [`import`](Self::import), with the positions of the given arguments whose values the
    /// module relies on.
    pub fn import_pinning(
        &self,
        inputs: Inputs,
        weight_file: &str,
    ) -> Result<(Module, Vec<usize>)> {
        let mut func = self.specialized_signature(inputs)?;
        let storage = storage::Storage::new(&self.folder, self.files.clone(), self.reader);
        let mut g = Emitter::new(std::mem::take(&mut func.values), storage, weight_file);
        if let Inputs::Given(args) = inputs {
            for (position, (&param, arg)) in func.params.iter().zip(args).enumerate() {
                if arg.shape().len() <= 1 && known::small_count(&g.values[param].ty).is_some() {
                    g.knowledge.set(param, arg.iter().map(Element::Literal), known::bit(position));
                }
            }
        }
        let last = self
            .graph
            .outputs
            .last()
            .ok_or_else(|| Diagnostic::error("the model has no outputs"))?;
        g.span = self.listing.span(last);
        let (attributes, node_count) = (Vec::new(), &0.into());
        let frame = Frame { model: self, opset: self.opset, attributes, node_count };
        let params: Vec<_> = func.params.iter().map(|&param| Tensor(param.into())).collect();
        let outputs = Scope::new(&frame).graph(&mut g, &self.graph, &params)?;
        g.refuse_sequences(&outputs)?;

        let relied_on = g.knowledge.relied_on.get();
        let pinned = (0..params.len()).filter(|&at| relied_on & known::bit(at) != 0).collect();

        let sizes: FxHashSet<_> = func.sizes.iter().collect();
        let declared =
            |size: &Expr| (!size.any_value(|it| !sizes.contains(&it))).then(|| size.clone());
        let result = |&output: &Tensor| ResultType {
            elem: g.elem(output),
            shape: g.values.shape(output.0).iter().map(declared).collect(),
        };
        func.results = outputs.iter().map(result).collect();
        let operands = outputs.iter().map(|output| output.0).collect();
        func.body = Block { stmts: g.stmts, exit: Exit { returns: true, operands, span: g.span } };
        func.values = g.values;
        remove_dead_code(&mut func);
        let funcs = [func].into_iter().chain(g.funcs).collect();
        let mut module =
            Module { funcs, directory: self.folder.clone(), held: Arc::new(g.weights) };
        module.retain_reachable("main");
        Ok((module, pinned))
    }

    /// Checks that arguments suit the model's inputs.
    pub fn check_arguments(&self, args: &[Arg]) -> Result<()> {
        data::bind_sizes(&signature::declare(self, Sums::Free)?, args).map(drop)
    }

    /// Adds all its external data to [`files`](Self::files), so that every import has the same. A
    /// file that cannot be read now is an error in any import that needs it.
    pub fn hold_external_files(&mut self, read: Reader) {
        let mut storage = storage::Storage::new(&self.folder, self.files.clone(), read);
        storage.map_graph(&self.graph);
        for function in &self.functions {
            let own = function.nodes.iter().flat_map(|node| &node.attributes);
            own.chain(&function.defaults).for_each(|attribute| storage.map_attribute(attribute));
        }
        (self.files, self.reader) = (storage.files, data::missed);
    }

    /// Where each of its [`files`](Self::files) came from.
    pub fn external_paths(&self) -> Vec<PathBuf> {
        self.files.keys().map(|name| self.folder.join(&**name)).collect()
    }

    fn specialized_signature(&self, inputs: Inputs) -> Result<Func> {
        match inputs {
            Inputs::Any(sizes) => {
                let mut func = self.signature()?;
                specialize(&mut func, sizes);
                Ok(func)
            }
            Inputs::Given(args) => {
                self.check_arguments(args)?;
                let mut func = signature::declare(self, Sums::Free)?;
                for (&param, arg) in func.params.iter().zip(args) {
                    let shape: Shape = arg.shape().iter().map(|&it| (it as i64).into()).collect();
                    func.values[param].ty = Type::tensor(arg.elem(), shape);
                }
                Ok(Func { sizes: Vec::new(), ..func })
            }
        }
    }

    /// The function of the model that a node calls, if it calls one.
    fn function(&self, node: &proto::Node) -> Option<&proto::Function> {
        if self.functions.is_empty() {
            return None;
        }
        let key = [&node.domain, &node.op, &node.overload].map(String::clone);
        Some(&self.functions[*self.function_positions.get(&key)?])
    }
}
