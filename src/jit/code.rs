//! Opens a program, from `.tir` text or an ONNX model, and holds it with its weights.

use super::guard::on_large_stack;
use super::{Error, ErrorKind, Function, Instance, Settings};
use crate::analysis::size_parameters;
use crate::data::{self, Reader, WeightWriter};
use crate::diag::{Result, Source};
use crate::ir::{self, Block, Func, HeldWeights, Module, Name};
use crate::onnx::{self, Inputs, Model};
use crate::syntax;
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A valid program, not yet compiled. It has a [snapshot](data::snapshot) of its weight files, so
/// they may be deleted or overwritten. Clones share it.
#[derive(Clone)]
pub struct Code {
    source: Source,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Text(Arc<Module>),
    /// A model and its file. It is imported anew for each shape, which folds its shape arithmetic.
    Model(Arc<Model>, Bytes),
}

/// All that another process needs to open the same [`Code`].
#[derive(Clone, Debug)]
pub struct Bundle {
    /// The name that messages use. It is a path, but is not read.
    pub name: String,
    /// Whether the contents are an ONNX model, and not `.tir` text.
    pub is_model: bool,
    /// The program.
    pub contents: Bytes,
    /// The weight files, by the names that the program has for them.
    pub files: FxHashMap<Name, Bytes>,
}

impl Code {
    /// Reads `.tir` text, whose weight files are relative to the working directory.
    pub fn parse(text: &str) -> Result<Code, Error> {
        Self::from_source(Source::new("<text>", text), Path::new(""))
    }

    /// Reads an ONNX model if the name ends in `.onnx`, and else `.tir` text.
    pub fn open(path: impl AsRef<Path>) -> Result<Code, Error> {
        Self::open_with(path.as_ref(), data::snapshot)
    }

    /// As [`open`](Self::open), with a choice of how to `read` weights.
    pub(crate) fn open_with(path: &Path, read: Reader) -> Result<Code, Error> {
        if onnx::is_model(path) {
            return Self::from_model(read(path)?, path, FxHashMap::default(), read);
        }
        let source = data::source(path, std::fs::read_to_string(path))?;
        Self::from_text(source, folder(path), HeldWeights::default(), read)
    }

    /// Reads `.tir` text, whose weight files are relative to `directory`.
    pub fn from_source(source: Source, directory: &Path) -> Result<Code, Error> {
        Self::from_text(source, directory, HeldWeights::default(), data::snapshot)
    }

    /// Takes a module that was built, or that passes have changed. Errors will point into the text
    /// that it prints as.
    pub fn from_module(module: &Module) -> Result<Code, Error> {
        let text = on_large_stack(|| match ir::verify(module) {
            errors if errors.is_empty() => Ok(syntax::print(module)),
            errors => Err(errors),
        })?;
        let (source, held) = (Source::new("<module>", &text), (*module.held).clone());
        Self::from_text(source, &module.directory, held, data::snapshot)
    }

    /// Opens what [`bundle`](Self::bundle) gave.
    pub fn from_bundle(Bundle { name, is_model, contents, files }: Bundle) -> Result<Code, Error> {
        let path = Path::new(&name);
        if is_model {
            return Self::from_model(contents, path, files, data::snapshot);
        }
        let source = data::source(path, std::io::read_to_string(&contents[..]))?;
        let held = HeldWeights { files, ..HeldWeights::default() };
        Self::from_text(source, folder(path), held, data::snapshot)
    }

    pub(crate) fn from_text(
        source: Source,
        directory: &Path,
        held: HeldWeights,
        read: Reader,
    ) -> Result<Code, Error> {
        let module = on_large_stack(|| {
            let (directory, held) = (directory.into(), Arc::new(held));
            let mut module = Module { directory, held, ..syntax::parse(&source)? };
            data::hold_weight_files(&mut module, read);
            Ok(module)
        });
        let module = module.map_err(|error: Error| error.about(&source))?;
        Ok(Code { source, form: Form::Text(module.into()) })
    }

    fn from_model(
        contents: Bytes,
        path: &Path,
        files: FxHashMap<Name, Bytes>,
        read: Reader,
    ) -> Result<Code, Error> {
        let mut model = on_large_stack(|| Model::decode(contents.clone(), path))?;
        model.files = files;
        model.hold_external_files(read);
        Ok(Code { source: model.source().clone(), form: Form::Model(model.into(), contents) })
    }

    /// The program and its weights, which are shared and not copied where they came from a file.
    pub fn bundle(&self) -> Bundle {
        let name = self.source.name().into();
        match &self.form {
            Form::Model(model, contents) => {
                let (contents, files) = (contents.clone(), model.files.clone());
                Bundle { name, is_model: true, contents, files }
            }
            Form::Text(module) => {
                let mut files = module.held.files.clone();
                if let Some(weights) = on_large_stack(|| WeightWriter::of(module)) {
                    let mut file = Vec::new();
                    weights.write(&mut file).expect("a vector takes any bytes");
                    files.insert(module.held.file.clone(), file.into());
                }
                let contents = Bytes::copy_from_slice(self.source.text().as_bytes());
                Bundle { name, is_model: false, contents, files }
            }
        }
    }

    /// The files of weights that it names, apart from a model's own file.
    pub fn weight_paths(&self) -> Vec<PathBuf> {
        match &self.form {
            Form::Text(module) => {
                module.held.files.keys().map(|name| module.directory.join(&**name)).collect()
            }
            Form::Model(model, _) => model.external_paths(),
        }
    }

    /// The text that errors point into. For a model, it has a line for each input and node.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Whether it is an ONNX model.
    pub fn is_model(&self) -> bool {
        matches!(self.form, Form::Model(..))
    }

    /// The names of its functions, in the order written. A model has only `main`.
    pub fn function_names(&self) -> Vec<Name> {
        match &self.form {
            Form::Text(module) => module.funcs.iter().map(|func| func.name.clone()).collect(),
            Form::Model(..) => vec!["main".into()],
        }
    }

    /// The names of a model's outputs. The results of text have none.
    pub fn result_names(&self) -> Vec<String> {
        match &self.form {
            Form::Text(_) => Vec::new(),
            Form::Model(model, _) => model.output_names(),
        }
    }

    /// The function `entry`, ready to call. With no name it is `@main`, or else the only function
    /// that nothing calls. Machine code is made at the first call.
    pub fn function(&self, entry: Option<&str>, settings: &Settings) -> Result<Function, Error> {
        Function::new(self.clone(), self.signature(entry)?, settings.clone())
    }

    /// The declaration of the function `entry`, with no body. A model's has no results either.
    pub fn signature(&self, entry: Option<&str>) -> Result<Func, Error> {
        self.work(|| match &self.form {
            Form::Text(module) => {
                Ok(Func { body: Block::default(), ..module.entry(entry)?.clone() })
            }
            Form::Model(model, _) => {
                let declared = Module { funcs: vec![model.signature()?], ..Module::default() };
                Ok(declared.entry(entry)?.clone())
            }
        })
    }

    /// The IR as written, or as imported, with all its sizes left open.
    pub fn module(&self) -> Result<Module, Error> {
        self.work(|| match &self.form {
            Form::Text(module) => Ok(Module::clone(module)),
            Form::Model(model, _) => Ok(model.import(Inputs::Any(&[]), &self.weight_file())?),
        })
    }

    /// The function `entry`, for the `inputs` that it is to be called with. Sizes in
    /// [`Inputs::Any`] are those of its [`signature`](Self::signature).
    pub fn instance(&self, entry: Option<&str>, inputs: Inputs) -> Result<Instance, Error> {
        let refused = |error| Error::new(ErrorKind::Arguments, error);
        self.work(|| {
            let (module, mut pinned) = match &self.form {
                Form::Text(module) => (module.clone(), Vec::new()),
                Form::Model(model, _) => {
                    if let Inputs::Given(args) = inputs {
                        model.check_arguments(args).map_err(refused)?;
                    }
                    let (module, pinned) = model.import_pinning(inputs, &self.weight_file())?;
                    (Arc::new(module), pinned)
                }
            };
            let func = module.entry(entry)?;
            let sizes = match inputs {
                // The importer has fixed them.
                Inputs::Any(_) if self.is_model() => Vec::new(),
                Inputs::Any(sizes) => sizes.to_vec(),
                Inputs::Given(args) => {
                    let bound = data::bind_sizes(func, args).map_err(refused)?;
                    let passed = size_parameters(func);
                    pinned.extend(&passed);
                    let value = |at: usize| (func.params[at], args[at].only().to_int() as i64);
                    func.sizes
                        .iter()
                        .copied()
                        .zip(bound)
                        .chain(passed.into_iter().map(value))
                        .collect()
                }
            };
            let (entry, source) = (func.name.clone(), self.source.clone());
            Ok(Instance { module, entry, sizes, pinned, source })
        })
    }

    fn work<T: Send>(&self, work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
        on_large_stack(work).map_err(|error| error.about(&self.source))
    }

    /// Where the text of an imported model would look for its weights.
    fn weight_file(&self) -> String {
        Path::new(self.source.name()).with_extension("safetensors").to_string_lossy().into()
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}
