//! Line tables, which carry the origin of each instruction through LLVM without changing the code.

use super::Builder;
use crate::diag::Span;
use inkwell::debug_info::{
    AsDIScope, DIFile, DWARFEmissionKind, DWARFSourceLanguage, DebugInfoBuilder,
    debug_metadata_version,
};
use inkwell::module::FlagBehavior;
use inkwell::values::FunctionValue;

/// What an instruction was made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Addresses, control, moves, or something that LLVM has lost track of.
    #[default]
    Other,
    /// An op on data, as opposed to one on sizes and loop variables.
    Arithmetic,
    /// A vector access whose lanes are not neighbours in memory.
    Gather,
    /// The check of an index.
    BoundsCheck,
    /// The check of a size, a step, a divisor or an allocation.
    OtherCheck,
}

/// Where an instruction comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The empty span at the start of its statement, if it has one.
    pub span: Option<Span>,
    /// What it was made for.
    pub role: Role,
}

impl Origin {
    /// Reads an entry of the table. Its line is a position in the source, and its column a role.
    pub(in crate::codegen) fn decode(line: usize, column: usize) -> Self {
        use Role::*;
        let roles = [Arithmetic, Gather, BoundsCheck, OtherCheck];
        let role = roles.into_iter().find(|&role| role as usize == column).unwrap_or_default();
        Self { span: (line > 0).then(|| Span::new(line, line)), role }
    }
}

/// The debug information of one module. Dropping it completes that.
pub(super) struct Table<'c> {
    builder: DebugInfoBuilder<'c>,
    file: DIFile<'c>,
}

impl<'c> Builder<'c> {
    /// Gives the functions that `build` defines a line table.
    pub fn with_lines(&mut self, build: impl FnOnce(&Self)) {
        let version = self.int32(debug_metadata_version().into());
        self.module.add_basic_value_flag("Debug Info Version", FlagBehavior::Warning, version);
        let (language, kind) = (DWARFSourceLanguage::C, DWARFEmissionKind::LineTablesOnly);
        let (builder, unit) = self.module.create_debug_info_builder(
            true, language, "tir", "", "", true, "", 0, "", kind, 0, false, false, "", "",
        );
        self.lines = Some(Table { builder, file: unit.get_file() });
        build(self);
        self.lines = None;
    }

    /// Whether [`mark`](Self::mark) does anything.
    pub fn has_lines(&self) -> bool {
        self.lines.is_some()
    }

    pub(super) fn start_lines(&self, function: FunctionValue<'c>) {
        let Some(Table { builder, file }) = &self.lines else { return };
        let (scope, ty) =
            (file.as_debug_info_scope(), builder.create_subroutine_type(*file, None, &[], 0));
        function.set_subprogram(
            builder.create_function(scope, "unit", None, *file, 0, ty, false, true, 0, 0, true),
        );
        self.mark(Span::default(), Role::Other);
    }

    /// Says where the instructions from here on come from. No statement starts at position 0.
    pub fn mark(&self, span: Span, role: Role) {
        let Some(Table { builder, .. }) = &self.lines else { return };
        let function = self.current_block().get_parent().and_then(|it| it.get_subprogram());
        let scope = function.expect("each function has its lines").as_debug_info_scope();
        let location =
            builder.create_debug_location(self.context, span.start, role as u32, scope, None);
        self.inner.set_current_debug_location(location);
    }
}
