//! Data that is part of a module: strings, records, and the symbols that hold them.

use super::{Builder, Raw};
use inkwell::module::Linkage;
use inkwell::values::GlobalValue;

impl<'c> Builder<'c> {
    /// The null pointer.
    pub fn null(&self) -> Raw<'c> {
        self.pointer_type().const_zero()
    }

    /// A constant of 64 bits.
    pub fn word(&self, value: u64) -> Raw<'c> {
        self.context.i64_type().const_int(value, false).into()
    }

    /// Constants one after another, as in a C struct.
    pub fn record(&self, fields: &[Raw<'c>]) -> Raw<'c> {
        self.context.const_struct(fields, false).into()
    }

    /// The address of a read-only copy of `bytes`.
    pub fn bytes(&self, bytes: &[u8], alignment: usize) -> Raw<'c> {
        let global = self.global("data", self.context.const_string(bytes, false).into());
        global.set_linkage(Linkage::Private);
        global.set_constant(true);
        global.set_unnamed_addr(true);
        global.set_alignment(alignment as u32);
        global.as_pointer_value().into()
    }

    /// The address of a C string.
    pub fn text(&self, text: &str) -> Raw<'c> {
        self.bytes(&[text.as_bytes(), &[0]].concat(), 1)
    }

    /// Defines a symbol for memory that starts as `value`, and gives its address.
    pub fn variable(&self, name: &str, value: Raw<'c>) -> Raw<'c> {
        self.global(name, value).as_pointer_value().into()
    }

    /// The same, for memory that never changes.
    pub fn constant(&self, name: &str, value: Raw<'c>) -> Raw<'c> {
        let global = self.global(name, value);
        global.set_constant(true);
        global.as_pointer_value().into()
    }

    /// The address of data that another module defines.
    pub fn external(&self, name: &str) -> Raw<'c> {
        let declare = || self.module.add_global(self.context.i8_type(), None, name);
        self.module.get_global(name).unwrap_or_else(declare).as_pointer_value().into()
    }

    /// The address of a function that has been declared.
    pub fn address_of(&self, function: &str) -> Raw<'c> {
        let function = self.module.get_function(function).expect("it has been declared");
        function.as_global_value().as_pointer_value().into()
    }

    /// As [`field`](Self::field), for the address of a symbol, and giving a constant.
    #[allow(unsafe_code)]
    pub fn constant_field(&self, base: Raw<'c>, bytes: usize) -> Raw<'c> {
        let offset = self.word(bytes as u64).into_int_value();
        // SAFETY: one integer index suits an address of any element type.
        unsafe { base.into_pointer_value().const_gep(self.context.i8_type(), &[offset]) }.into()
    }

    fn global(&self, name: &str, value: Raw<'c>) -> GlobalValue<'c> {
        let global = self.module.add_global(value.get_type(), None, name);
        global.set_initializer(&value);
        global
    }
}
