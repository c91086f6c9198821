//! Builds LLVM IR. It knows the language's element types and ops, but nothing of statements.

mod arith;
mod convert;
mod globals;
mod lines;
mod memory;
mod register;
mod transpose;

pub use lines::{Origin, Role};
pub use memory::Spread;
pub use register::Reg;

use super::cpu::has_feature;
use crate::target::Target;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::context::Context;
use inkwell::intrinsics::Intrinsic;
use inkwell::llvm_sys::core::{LLVMMDNodeInContext2, LLVMMetadataAsValue, LLVMValueAsMetadata};
use inkwell::llvm_sys::debuginfo::{LLVMMetadataReplaceAllUsesWith, LLVMTemporaryMDNode};
use inkwell::module::Module;
use inkwell::types::{BasicType, BasicTypeEnum};
use inkwell::values::{
    AsValueRef, BasicMetadataValueEnum, BasicValueEnum, CallSiteValue, FunctionValue,
    InstructionOpcode, InstructionValue, MetadataValue, PhiValue,
};

/// An LLVM value.
pub type Raw<'c> = BasicValueEnum<'c>;

/// Appends instructions to the functions of one LLVM module.
pub struct Builder<'c> {
    /// The context that owns the module.
    pub context: &'c Context,
    /// The module.
    pub module: Module<'c>,
    /// The CPU that the code is for.
    pub target: &'c Target,
    inner: inkwell::builder::Builder<'c>,
    lines: Option<lines::Table<'c>>,
}

/// Unwraps what inkwell's builder gives. It fails only when this crate misuses it.
#[track_caller]
fn built<T>(result: Result<T, inkwell::builder::BuilderError>) -> T {
    result.expect("the builder has a position, and operands of the right types")
}

impl<'c> Builder<'c> {
    /// A builder of an empty module.
    pub fn new(context: &'c Context, target: &'c Target) -> Self {
        let module = context.create_module("torsh");
        Self { context, module, target, inner: context.create_builder(), lines: None }
    }

    fn has(&self, feature: &str) -> bool {
        has_feature(self.target, feature)
    }

    /// The type of addresses.
    pub fn pointer_type(&self) -> BasicTypeEnum<'c> {
        self.context.ptr_type(Default::default()).into()
    }

    /// The function with this name, which is declared if it is new.
    pub fn function(
        &self,
        name: &str,
        result: BasicTypeEnum<'c>,
        params: impl IntoIterator<Item = BasicTypeEnum<'c>>,
    ) -> FunctionValue<'c> {
        self.module.get_function(name).unwrap_or_else(|| {
            let params: Vec<_> = params.into_iter().map(Into::into).collect();
            let function = self.module.add_function(name, result.fn_type(&params, false), None);
            function.add_attribute(AttributeLoc::Function, self.attribute("nounwind", 0));
            function
        })
    }

    /// One of the attributes that LLVM knows.
    pub fn attribute(&self, name: &str, value: u64) -> Attribute {
        self.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), value)
    }

    /// Calls the function with this name.
    pub fn call(&self, name: &str, result: BasicTypeEnum<'c>, args: &[Raw<'c>]) -> Raw<'c> {
        let function = self.function(name, result, args.iter().map(Raw::get_type));
        self.call_function(function, args).try_as_basic_value().unwrap_basic()
    }

    fn call_function(&self, function: FunctionValue<'c>, args: &[Raw<'c>]) -> CallSiteValue<'c> {
        let args: Vec<_> = args.iter().map(|&arg| arg.into()).collect();
        built(self.inner.build_call(function, &args, ""))
    }

    /// Calls the version of an intrinsic that has these types.
    fn call_intrinsic(
        &self,
        name: &str,
        types: &[BasicTypeEnum<'c>],
        args: &[Raw<'c>],
    ) -> CallSiteValue<'c> {
        let declared = Intrinsic::find(name).and_then(|it| it.get_declaration(&self.module, types));
        self.call_function(declared.expect("LLVM has this intrinsic"), args)
    }

    /// Calls an intrinsic whose version the first argument's type decides.
    pub fn intrinsic(&self, name: &str, args: &[Raw<'c>]) -> Raw<'c> {
        self.call_intrinsic(name, &[args[0].get_type()], args).try_as_basic_value().unwrap_basic()
    }

    /// An instruction of two operands.
    pub fn binary(&self, opcode: InstructionOpcode, a: Raw<'c>, b: Raw<'c>) -> Raw<'c> {
        built(self.inner.build_binop(opcode, a, b, ""))
    }

    /// The block that instructions go to.
    pub fn current_block(&self) -> BasicBlock<'c> {
        self.inner.get_insert_block().expect("a function is being built")
    }

    /// A new block at the end of the current function.
    pub fn new_block(&self, name: &str) -> BasicBlock<'c> {
        let function = self.current_block().get_parent().expect("blocks are in functions");
        self.context.append_basic_block(function, name)
    }

    /// Continues at the end of `block`.
    pub fn enter(&self, block: BasicBlock<'c>) {
        self.inner.position_at_end(block);
    }

    /// Starts the body of `function`.
    pub fn start(&self, function: FunctionValue<'c>) {
        self.enter(self.context.append_basic_block(function, "entry"));
        self.start_lines(function);
    }

    /// Ends the block with a jump.
    pub fn jump(&self, to: BasicBlock<'c>) {
        built(self.inner.build_unconditional_branch(to));
    }

    /// Ends the block with a choice.
    pub fn branch(
        &self,
        condition: Reg<'c>,
        then: BasicBlock<'c>,
        otherwise: BasicBlock<'c>,
    ) -> InstructionValue<'c> {
        built(self.inner.build_conditional_branch(condition.raw.into_int_value(), then, otherwise))
    }

    /// Ends the block with a choice that nearly always goes to `usual`.
    pub fn branch_rarely(&self, condition: Reg<'c>, rare: BasicBlock<'c>, usual: BasicBlock<'c>) {
        let branch = self.branch(condition, rare, usual);
        self.annotate(branch, "prof", self.property("branch_weights", &[1, 1 << 20]));
    }

    /// Ends the block by leaving the function.
    pub fn leave(&self, result: Raw<'c>) {
        built(self.inner.build_return(Some(&result)));
    }

    /// Leaves the function, with what `result` builds, in the rare case that `condition` holds.
    pub fn leave_if(&self, condition: Reg<'c>, result: impl FnOnce() -> Raw<'c>) {
        let (failed, passed) = (self.new_block("failed"), self.new_block("passed"));
        self.branch_rarely(condition, failed, passed);
        self.enter(failed);
        self.leave(result());
        self.enter(passed);
    }

    /// Starts the current block with a value of each of these types that depends on the way in.
    pub fn phis(&self, types: impl IntoIterator<Item = BasicTypeEnum<'c>>) -> Phis<'c> {
        Phis(types.into_iter().map(|ty| built(self.inner.build_phi(ty, ""))).collect())
    }

    /// Starts the loop that `latch` closes on a cache line.
    #[allow(unsafe_code)]
    pub fn align_loop(&self, latch: InstructionValue<'c>) {
        let alignment = self.property("llvm.loop.align", &[Target::CACHE_LINE as u64]);
        let context = self.context.raw();
        // SAFETY: every node belongs to `context`, and the placeholder is not used once replaced.
        // A loop's node must refer to itself, which inkwell cannot say.
        let node = unsafe {
            let placeholder = LLVMTemporaryMDNode(context, std::ptr::null_mut(), 0);
            let mut parts = [placeholder, LLVMValueAsMetadata(alignment.as_value_ref())];
            let node = LLVMMDNodeInContext2(context, parts.as_mut_ptr(), parts.len());
            LLVMMetadataReplaceAllUsesWith(placeholder, node);
            MetadataValue::new(LLVMMetadataAsValue(context, node))
        };
        self.annotate(latch, "llvm.loop", node);
    }

    fn property(&self, name: &str, numbers: &[u64]) -> MetadataValue<'c> {
        let mut parts = vec![self.context.metadata_string(name).into()];
        parts.extend(numbers.iter().map(|&n| BasicMetadataValueEnum::from(self.int32(n))));
        self.context.metadata_node(&parts)
    }

    fn annotate(&self, instruction: InstructionValue<'c>, kind: &str, node: MetadataValue<'c>) {
        instruction.set_metadata(node, self.context.get_kind_id(kind)).expect("it is a node");
    }

    /// A constant of the type of statuses and of lane numbers.
    pub fn int32(&self, value: u64) -> Raw<'c> {
        self.context.i32_type().const_int(value, false).into()
    }
}

/// The values that a block takes from whichever block came before it.
pub struct Phis<'c>(Vec<PhiValue<'c>>);

impl<'c> Phis<'c> {
    /// Says what they are on the way in `from` a block.
    pub fn add(&self, values: &[Raw<'c>], from: BasicBlock<'c>) {
        self.0.iter().zip(values).for_each(|(phi, value)| phi.add_incoming(&[(value, from)]));
    }

    /// The value at `position`.
    pub fn get(&self, position: usize) -> Raw<'c> {
        self.0[position].as_basic_value()
    }
}
