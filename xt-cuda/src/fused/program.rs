//! Fused kernels as CUDA C. A program has no sizes or addresses: those are its fields.

use smallvec::SmallVec;
use xt_core::DType;
use xt_core::op::{Elementwise, Reduction};

use crate::arguments::{Type, element};
use crate::kernel::Code;

/// How threads find their elements.
#[derive(Clone, Copy, Hash, PartialEq)]
pub enum Schedule {
    /// One of the field `packs` each, and then one of the elements left before `end`.
    Flat,
    /// By the field `tiling`, with packs across the axis.
    Columns,
    /// By the field `tiling`, with packs along the axis. If a thread's steps have a bound, the loop is unrolled, and
    /// the packs that later passes read stay in registers.
    Rows { unrolled: Option<usize> },
}

/// One value of a pass.
#[derive(Hash)]
pub enum Value {
    /// From the reader in this field.
    Read(usize),
    /// What an earlier pass kept in this register for the whole row.
    OfRow(usize),
    /// What an earlier pass kept in this register for these elements.
    OfStep(usize),
    Apply(Elementwise, SmallVec<usize, 3>),
}

/// Where a value goes: to the pointer in a field, to a register for later passes, or both.
#[derive(Hash)]
pub struct Target {
    pub field: Option<usize>,
    pub register: Option<usize>,
}

#[derive(Default, Hash)]
pub struct Pass {
    /// Whether it has one element for each row. Every thread of the row computes that.
    pub is_per_row: bool,
    pub values: Vec<(DType, Value)>,
    pub stores: Vec<(usize, Target)>,
    pub reductions: Vec<(usize, Reduction, Target)>,
}

#[derive(Hash)]
pub struct Program {
    pub schedule: Schedule,
    /// The elements in a pack.
    pub width: usize,
    pub index: DType,
    pub passes: SmallVec<Pass, 1>,
}

/// Indented lines.
struct Text(String, usize);

macro_rules! line {
    ($text:expr, $($format:tt)+) => {
        $text.line(&format!($($format)+))
    };
}

impl Text {
    fn line(&mut self, line: &str) {
        self.1 -= usize::from(line.starts_with('}'));
        self.0.extend(["    "].repeat(self.1).into_iter().chain([line, "\n"]));
        self.1 += usize::from(line.ends_with('{'));
    }
}

impl Code for Program {
    fn declare(&self, types: &[Type]) -> String {
        let (mut text, index, width) = (Text(String::new(), 0), element(self.index), self.width);
        let is_random = |(_, value): &(DType, Value)| matches!(value, Value::Apply(Elementwise::Random { .. }, _));
        if self.passes.iter().any(|pass| pass.values.iter().any(is_random)) {
            line!(text, "#include \"random.cuh\"");
        }
        line!(text, "#include \"tiling.cuh\"\nstruct Kernel {{");
        match self.schedule {
            Schedule::Flat => line!(text, "i64 packs, end;"),
            _ => line!(text, "Tiling<{index}> tiling;"),
        }
        types.iter().enumerate().for_each(|(field, kind)| line!(text, "{kind} field{field};"));
        line!(text, "INLINE void run() const {{");
        if self.schedule == Schedule::Flat {
            line!(text, "const {index} thread = thread_index<{index}>();");
            line!(text, "if (thread < packs) {{");
            line!(text, "const {index} i = thread * {width};");
            self.passes[0].elements(&mut text, width);
            if width > 1 {
                line!(text, "}} else if (const {index} i = thread + {index}(packs) * {}; i < end) {{", width - 1);
                self.passes[0].elements(&mut text, 1);
            }
            line!(text, "}}");
        } else {
            line!(text, "const Seat<{index}> seat = tiling.seat();");
            for (at, pass) in self.passes.iter().enumerate() {
                if pass.is_per_row { self.per_row(&mut text, pass) } else { self.along(&mut text, at, pass) }
            }
        }
        line!(text, "}}");
        line!(text, "}};");
        text.0
    }
}

impl Program {
    fn per_row(&self, text: &mut Text, pass: &Pass) {
        for (value, register) in pass.registers() {
            line!(text, "{} kept{register};", pass.element(value));
        }
        line!(text, "{{");
        line!(text, "const {} i = seat.row;", element(self.index));
        pass.values(text, 1);
        if pass.stores.iter().any(|store| store.1.field.is_some()) {
            // A result may take the memory of an input that the row's other threads are still reading.
            line!(text, "__syncthreads();");
        }
        for (value, Target { field, register }) in &pass.stores {
            register.inspect(|register| line!(text, "kept{register} = v{value}.at[0];"));
            field.inspect(|field| line!(text, "if (seat.is_first) store(field{field} + i, v{value});"));
        }
        line!(text, "}}");
    }

    fn along(&self, text: &mut Text, at: usize, pass: &Pass) {
        let (index, width) = (element(self.index), self.width);
        let reductions = pass.reductions.iter().enumerate().map(|(which, (value, reduction, target))| {
            (format!("total{at}_{which}"), value, Type::Fold(reduction.name()), target)
        });
        for (total, &value, fold, _) in reductions.clone() {
            line!(text, "auto {total} = splat<{width}>({fold}::identity<{}>());", pass.element(value));
        }
        if let Schedule::Rows { unrolled: Some(steps) } = self.schedule {
            for (value, register) in pass.registers() {
                line!(text, "Pack<{}, {width}> kept{register}[{steps}];", pass.element(value));
            }
            line!(text, "UNROLL for (int step = 0; step < {steps}; step++) if (seat.has(step)) {{");
        } else {
            line!(text, "_Pragma(\"unroll 2\") for ({index} step = 0; seat.has(step); step++) {{");
        }
        line!(text, "const {index} i = seat.pack(step) * {width};");
        pass.elements(text, width);
        for (total, value, fold, _) in reductions.clone() {
            line!(text, "EACH({width}) {total}.at[j] = {fold}::of({total}.at[j], v{value}.at[j]);");
        }
        line!(text, "}}");
        for (total, _, fold, Target { field, register }) in reductions {
            if self.schedule == Schedule::Columns {
                line!(text, "EACH({width}) {total}.at[j] = tiling.total<{fold}>({total}.at[j]);");
                field.inspect(|field| {
                    line!(text, "if (seat.is_first) store(field{field} + seat.result * {width}, {total});")
                });
            } else {
                let name = register.map_or_else(|| format!("row_{total}"), |register| format!("kept{register}"));
                line!(text, "const auto {name} = tiling.total<{fold}>(fold_pack<{fold}>({total}));");
                field.inspect(|field| line!(text, "if (seat.is_first) field{field}[seat.result] = {name};"));
            }
        }
    }
}

impl Pass {
    fn element(&self, value: usize) -> &'static str {
        element(self.values[value].0)
    }

    /// The stored values that later passes take from registers.
    fn registers(&self) -> impl Iterator<Item = (usize, usize)> {
        self.stores.iter().filter_map(|(value, target)| Some((*value, target.register?)))
    }

    /// Computes and stores the pack at `i`.
    fn elements(&self, text: &mut Text, width: usize) {
        self.values(text, width);
        self.registers().for_each(|(value, register)| line!(text, "kept{register}[step] = v{value};"));
        for (value, target) in &self.stores {
            target.field.inspect(|field| line!(text, "store(field{field} + i, v{value});"));
        }
    }

    /// All loads come first, so that they are in flight together.
    fn values(&self, text: &mut Text, width: usize) {
        for (at, (_, value)) in self.values.iter().enumerate() {
            match value {
                Value::Read(field) => line!(text, "const auto v{at} = field{field}.pack<{width}>(i);"),
                Value::OfRow(register) => line!(text, "const auto v{at} = splat<{width}>(kept{register});"),
                Value::OfStep(register) => line!(text, "const auto v{at} = kept{register}[step];"),
                Value::Apply(..) => {}
            }
        }
        for (at, (dtype, value)) in self.values.iter().enumerate() {
            let (Value::Apply(op, operands), element) = (value, element(*dtype)) else { continue };
            if let Elementwise::Random { stream, .. } = op {
                let key = operands[0];
                line!(text, "const auto v{at} = random_bits<{element}, {width}>(i, {stream}, v{key}.at[0]);");
            } else {
                let expression = self.expression(*op, *dtype, operands);
                line!(text, "Pack<{element}, {width}> v{at}; EACH({width}) v{at}.at[j] = {expression};");
            }
        }
    }

    /// Element `j` of a primitive's result.
    fn expression(&self, op: Elementwise, dtype: DType, operands: &[usize]) -> String {
        let plain = |at: usize| format!("v{}.at[j]", operands[at]);
        let wide =
            |at: usize| if self.values[operands[at]].0.is_half() { format!("wide({})", plain(at)) } else { plain(at) };
        match op {
            Elementwise::Iota => "i + j".into(),
            Elementwise::Select => format!("{} ? {} : {}", plain(0), plain(1), plain(2)),
            Elementwise::Cast(DType::Bool) => format!("op::is_nonzero({})", wide(0)),
            Elementwise::Cast(to) => format!("cast<{}>({})", element(to), plain(0)),
            _ => {
                let call = format!("op::{}({})", op.name(), Vec::from_iter((0..operands.len()).map(wide)).join(", "));
                if dtype.is_half() { format!("cast<{}>({call})", element(dtype)) } else { call }
            }
        }
    }
}
