"""PTX's syntax: a module's functions and variables. What instructions mean is the interpreter's affair."""

import math
import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .errors import Failure, Status

_VARIABLE = re.compile(
    r"(?:\.(?:visible|weak|common)\s+)?(?P<extern>\.extern\s+)?\.(?P<space>global|const|shared|local|param)\s+"
    r"(?:\.align\s+(?P<align>\d+)\s+)?\.(?P<type>[busf]\d+)\s+(?:\.ptr\s*(?:\.\w+\s+)*?(?:\.align\s+\d+\s+)?)?"
    r"(?P<name>[\w$]+)\s*(?P<sides>(?:\[\d*\])*)(?:\s*=\s*(?P<values>.*))?",
    re.S,
)
_FUNCTION = re.compile(
    r"\.(?P<kind>entry|func)\s+(?:\((?P<results>[^)]*)\)\s*)?(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>.*)",
    re.S,
)
# Comments, and the directives that end with their line.
_IGNORED = re.compile(r"//.*|/\*(?s:.*?)\*/|^\s*\.(?:version|target|address_size|file|loc)\b.*", re.M)
_STATEMENT = re.compile(r"\s*([{};]|[\w$]+\s*:(?!:)|[^;]+)")
_TOP_LEVEL = re.compile(r"\s*([^;{=]+(?:=[^;]*)?)([;{])")
_BRACE = re.compile(r"[{}]")


def invalid(detail: str) -> Failure:
    return Failure(Status.INVALID_PTX, detail)


def parse_number(text: str, type: str = "") -> int:
    """The bits of a literal. Only a decimal fraction depends on the type."""
    try:
        if text[:2].lower() in ("0f", "0d"):
            return int(text[2:], 16)
        if "." in text:
            return int.from_bytes(struct.pack({"f32": "<f", "f64": "<d"}[type], float(text)), "little")
        return int(text.rstrip("U"), 0) % 2**64
    except (KeyError, ValueError):
        raise invalid(f"unknown literal {text}") from None


@dataclass(frozen=True)
class Variable:
    name: str
    space: str
    type: str
    size: int
    alignment: int
    is_extern: bool
    values: str

    @classmethod
    def parse(cls, text: str) -> "Variable":
        if not (found := _VARIABLE.fullmatch(text.strip())):
            raise invalid(f"unknown declaration {text.strip()}")
        width = int(found["type"][1:]) // 8
        size = width * math.prod(int(side or 0) for side in re.findall(r"\[(\d*)\]", found["sides"]))
        alignment, is_extern = int(found["align"] or width), bool(found["extern"])
        return cls(found["name"], found["space"], found["type"], size, alignment, is_extern, found["values"])

    def initial_bytes(self, addresses: Mapping[str, int]) -> bytes:
        width, content = int(self.type[1:]) // 8, bytearray()
        for value in re.findall(r"[^\s,{}]+", self.values or ""):
            if not (pointer := re.fullmatch(r"(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?", value)):
                bits = parse_number(value, self.type)
            elif pointer[1] in addresses:
                bits = addresses[pointer[1]] + int(pointer[2] or 0)
            else:
                raise invalid(f"unknown initial value {value} of {self.name}")
            content += bits.to_bytes(8, "little")[:width]
        return bytes(content).ljust(self.size, b"\0")


@dataclass(frozen=True)
class Function:
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: dict[str, list[int]]
    """Such as {"maxntid": [256, 1, 1]}."""
    body: str

    def statements(self) -> Iterator[str]:
        """Each is a brace, a label with its colon, or the text before a semicolon."""
        return (statement.strip() for statement in _STATEMENT.findall(self.body) if statement.strip("; \t\n"))


class Module:
    def __init__(self, text: str) -> None:
        self.functions: dict[str, Function] = {}
        self.variables: dict[str, Variable] = {}
        text, at = _IGNORED.sub("", text), 0
        while item := _TOP_LEVEL.match(text, at):
            header, at = _FUNCTION.search(item[1]), item.end()
            if header and item[2] == "{":
                end = _closing_brace(text, at)
                self.functions[header["name"]] = _function(header, text[at:end])
                at = end + 1
            elif not header and not item[1].startswith(".pragma"):
                variable = Variable.parse(item[1])
                self.variables[variable.name] = variable


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise invalid("a function does not end")


def _function(header: re.Match[str], body: str) -> Function:
    results, parameters = (
        [Variable.parse(each) for each in (header[part] or "").split(",") if each.strip()]
        for part in ("results", "parameters")
    )
    directives = {
        name: [int(number) for number in re.findall(r"\d+", numbers)]
        for name, numbers in re.findall(r"\.(\w+)([\d\s,]*)", header["directives"])
    }
    return Function(header["kind"] == "entry", results, parameters, directives, body)
