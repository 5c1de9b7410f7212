"""Turns a kernel into one list of instructions whose operands are slots of a register file.

Names are resolved, variables get their addresses, and the functions that it calls are written out in place.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from . import ptx
from .ptx import invalid

# As in memory.h.
_WINDOWS = {"shared": 1 << 56, "local": 2 << 56, "param": 3 << 56}
SHARED_START = 1024
_POISON = 2**64 - 1

_INSTRUCTION = re.compile(r"(?:@(!?)\s*(\S+)\s+)?([\w.:]+)\s*(.*)", re.S)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|[^,\s][^,]*")
_CALL = re.compile(r"(?:\(([^)]*)\)\s*,\s*)?([^\s,]+)\s*(?:,\s*\(([^)]*)\))?.*", re.S)


@dataclass
class _Scope:
    outer: "_Scope | None" = None
    slots: dict[str, int] = field(default_factory=dict)
    numbered: set[str] = field(default_factory=set)
    """The stems of registers that are declared as %r<12>."""
    labels: dict[str, int] = field(default_factory=dict)
    branch_tables: dict[str, list[str]] = field(default_factory=dict)

    def find(self, name: str) -> "_Scope | None":
        declared = name in self.slots or name in self.labels or name in self.branch_tables
        if declared or name.rstrip("0123456789") in self.numbered:
            return self
        return self.outer and self.outer.find(name)


class Assembly:
    def __init__(self, module: ptx.Module, name: str, addresses: Mapping[str, int]) -> None:
        """`addresses` are those of the module's variables in global memory."""
        self.forms: dict[str, int] = {}
        """Each opcode with the number of slots in each of its operands, and its number."""
        self.code: list[int] = []
        self.statements: list[str] = []
        self.slot_values: list[int] = []
        self.ends = {"shared": SHARED_START, "local": 0, "param": 0}
        self._module, self._addresses = module, addresses
        self._constants: dict[int, int] = {}
        self._module_slots: dict[str, int] = {}
        self._jumps: list[tuple[int, _Scope, str]] = []
        self._callers = [name]

        kernel, scope = module.functions[name], _Scope()
        self.parameter_offsets = []
        for parameter in kernel.parameters:
            scope.slots[parameter.name] = self._place(parameter, "param")
            self.parameter_offsets.append(self.ends["param"] - parameter.size)
        self._add_body(kernel, scope)
        self._emit("exit", [], "the kernel's end")
        self._resolve_jumps()
        self._place_dynamic_shared_memory()

    def _add_body(self, function: ptx.Function, scope: _Scope) -> None:
        outermost = scope
        for statement in function.statements():
            if statement == "{":
                scope = _Scope(scope)
            elif statement == "}":
                scope = scope.outer
            elif statement[-1] == ":":
                scope.labels[statement[:-1].strip()] = len(self.statements)
            elif statement[0] == ".":
                self._declare(statement, scope)
            else:
                self._add_instruction(statement, scope)
        outermost.labels["return"] = len(self.statements)

    def _declare(self, statement: str, scope: _Scope) -> None:
        if registers := re.fullmatch(r"\.reg\s*\.\w+\s*([^.]*)", statement):
            for name, count in re.findall(r"([%\w$]+)(<\d+>)?", registers[1]):
                if count:
                    scope.numbered.add(name)
                else:
                    scope.slots[name] = self._new_slot()
        elif statement.startswith(".branchtargets"):
            label, _ = scope.labels.popitem()
            scope.branch_tables[label] = re.findall(r"[\w$]+", statement)[1:]
        elif not statement.startswith(".pragma"):
            variable = ptx.Variable.parse(statement)
            scope.slots[variable.name] = self._place(
                variable, "shared" if variable.space == "shared" else "local"
            )

    def _add_instruction(self, statement: str, scope: _Scope) -> None:
        if not (parts := _INSTRUCTION.fullmatch(statement)):
            raise invalid(f"unknown statement {statement}")
        negation, predicate, opcode, rest = parts.groups()
        guard = (self._slot(predicate, scope), bool(negation)) if predicate else (-1, False)
        if opcode in ("call", "call.uni"):
            self._add_call(rest, scope, guard)
        elif opcode in ("ret", "ret.uni"):
            self._emit("bra", [[self._jump("return", scope)]], statement, guard)
        elif opcode in ("bra", "bra.uni"):
            self._emit(opcode, [[self._jump(rest, scope)]], statement, guard)
        elif opcode.startswith("brx."):
            index, table = map(str.strip, rest.split(","))
            targets = [self._jump(label, scope) for label in scope.find(table).branch_tables[table]]
            self._emit(opcode, [[self._slot(index, scope)], targets], statement, guard)
        else:
            operands = [self._operand(text, scope, opcode[-3:]) for text in _OPERAND.findall(rest)]
            self._emit(opcode, operands, statement, guard)

    def _add_call(self, text: str, scope: _Scope, guard: tuple[int, bool]) -> None:
        results, name, arguments = _CALL.fullmatch(text).groups("")
        if name in ("__assertfail", "vprintf"):
            self._emit(name, [self._operand(arguments, scope, "")], f"call {name}", guard)
            return
        if name not in self._module.functions or name in self._callers:
            raise invalid(
                f"unknown call of {name}: only the module's functions, by name and without recursion"
            )
        function, inner = self._module.functions[name], _Scope()
        given = re.findall(r"[\w$]+", f"{results} {arguments}")
        for formal, actual in zip(function.results + function.parameters, given, strict=True):
            inner.slots[formal.name] = self._slot(actual, scope)
        if guard[0] >= 0:
            self._emit("bra", [[self._jump("return", inner)]], f"call {name}", (guard[0], not guard[1]))
        self._callers.append(name)
        self._add_body(function, inner)
        self._callers.pop()

    def _emit(
        self,
        opcode: str,
        operands: Sequence[list[int]],
        statement: str,
        guard: tuple[int, bool] = (-1, False),
    ) -> None:
        form = " ".join([opcode, *[str(len(operand)) for operand in operands]])
        slots = [slot for operand in operands for slot in operand]
        self.code += (self.forms.setdefault(form, len(self.forms)), *guard, len(slots), *slots)
        self.statements.append(statement)

    def _operand(self, text: str, scope: _Scope, type: str) -> list[int]:
        if text in scope.slots:
            return [scope.slots[text]]
        if text[0] == "[":
            base, _, offset = text[1:-1].partition("+")
            return [self._slot(base.strip(), scope), self._slot(offset.strip() or "0", scope)]
        return [self._slot(part, scope, type) for part in re.findall(r"[^\s,{}|]+", text)]

    def _slot(self, name: str, scope: _Scope, type: str = "") -> int:
        if name[0] in "-0123456789":
            return self._constant(ptx.parse_number(name, type))
        if owner := scope.find(name):
            if name not in owner.slots:
                owner.slots[name] = self._new_slot()
            return owner.slots[name]
        if name == "WARP_SZ":
            return self._constant(32)
        if name in self._module.variables:
            return self._module_variable(self._module.variables[name])
        # The rest need a register of their own, and most an instruction that fills it.
        slot, (base, plus, offset) = self._new_slot(), name.partition("+")
        if name[0] == "!":
            self._emit("not.pred", [[slot], [self._slot(name[1:], scope)]], name)
        elif plus:
            self._emit("add.u64", [[slot], [self._slot(base, scope)], [self._slot(offset, scope)]], name)
        elif name[0] == "%":
            self._emit(name, [[slot]], name)
        elif name != "_":
            raise invalid(f"unknown name {name}")
        return slot

    def _module_variable(self, variable: ptx.Variable) -> int:
        if variable.space != "shared":
            return self._constant(self._addresses[variable.name])
        if variable.name not in self._module_slots:
            slot = self._new_slot() if variable.is_extern else self._place(variable, "shared")
            self._module_slots[variable.name] = slot
        return self._module_slots[variable.name]

    def _place_dynamic_shared_memory(self) -> None:
        """All the arrays that have no size begin where the others end."""
        used = [self._module.variables[name] for name in self._module_slots]
        dynamic = [variable for variable in used if variable.is_extern]
        self.ends["shared"] += -self.ends["shared"] % max((each.alignment for each in dynamic), default=1)
        for variable in dynamic:
            self.slot_values[self._module_slots[variable.name]] = _WINDOWS["shared"] + self.ends["shared"]

    def _place(self, variable: ptx.Variable, space: str) -> int:
        offset = self.ends[space] + -self.ends[space] % variable.alignment
        self.ends[space] = offset + variable.size
        return self._constant(_WINDOWS[space] + offset)

    def _jump(self, label: str, scope: _Scope) -> int:
        self._jumps.append((self._new_slot(), scope, label))
        return self._jumps[-1][0]

    def _resolve_jumps(self) -> None:
        for slot, scope, label in self._jumps:
            if not (owner := scope.find(label)):
                raise invalid(f"unknown label {label}")
            self.slot_values[slot] = owner.labels[label]

    def _constant(self, value: int) -> int:
        if value not in self._constants:
            self._constants[value] = self._new_slot(value)
        return self._constants[value]

    def _new_slot(self, value: int = _POISON) -> int:
        self.slot_values.append(value)
        return len(self.slot_values) - 1
