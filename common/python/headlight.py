"""Headlight from Python. It runs headlight-train and headlight-analyze, and computes nothing.

    run = headlight.train({"task": {"name": "max"}, "model": {"n_ctx": 4}}, out="runs/max")
    run.rules(heads=["L0H0"])["recovered"]

Every command is a method and every flag a keyword: the programs say which they have, and
help(run.rules) lists them. docs/python.md is the manual.
"""

from __future__ import annotations

import array
import contextlib
import csv
import difflib
import errno
import functools
import html
import inspect
import json
import keyword
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NoReturn

PathLike = str | os.PathLike[str]
Config = PathLike | Mapping[str, Any]

_TRAIN, _ANALYZE = "headlight-train", "headlight-analyze"
_UNDEFINED = -100  # among integers, as NaN is among reals
_MARK = {"written_by": "headlight.save_rows"}


class Error(Exception):
    """A program failed. This is its message, and `status` is its exit status."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status

    def _render_traceback_(self) -> list[str]:
        """A notebook shows the message alone, since the fault is not in this module's lines."""
        return [f"headlight.Error: {self}"]


# ---- Tensors ----

# For each of safetensors' types, the array module's code and numpy's kind and size.
_TYPES = {
    "F64": ("d", "f8"), "F32": ("f", "f4"), "BOOL": ("?", "b1"),
    "I64": ("q", "i8"), "I32": ("i", "i4"), "I16": ("h", "i2"), "I8": ("b", "i1"),
    "U16": ("H", "u2"), "U8": ("B", "u1"),
}  # fmt: skip


@dataclass(repr=False)
class Tensor:
    """Numbers in C order. numpy.asarray(tensor) shares them, and tolist() needs no numpy."""

    kind: str
    shape: tuple[int, ...]
    buffer: memoryview

    @property
    def __array_interface__(self) -> dict[str, Any]:
        typestr = "<" + _TYPES[self.kind][1]
        return {"version": 3, "typestr": typestr, "shape": self.shape, "data": self.buffer}

    def tolist(self) -> Any:
        view: Any = self.buffer
        return view.cast(_TYPES[self.kind][0], self.shape).tolist() if len(view) else []

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError("to index a tensor, take numpy.asarray(tensor), which copies nothing")

    def __repr__(self) -> str:
        return f"Tensor({self.kind}, shape={self.shape})"


def _read_header(file: IO[bytes]) -> tuple[dict[str, Any], int]:
    """A safetensors file's header, and the size of what follows it."""
    size = int.from_bytes(file.read(8), "little")
    left = os.fstat(file.fileno()).st_size - 8 - size
    if left < 0 or not (text := file.read(size)).startswith(b"{"):
        raise ValueError(f"{file.name} is not a safetensors file")
    return json.loads(text), left


def read_tensors(path: PathLike) -> dict[str, Tensor]:
    """The tensors of a safetensors file that Headlight wrote."""
    with open(Path(path).expanduser(), "rb") as file:
        header, size = _read_header(file)
        data = memoryview(bytearray(size))
        file.readinto(data)
    header.pop("__metadata__", None)
    # numpy trusts a shape, so each is held to its bytes here.
    tensors = {}
    for name, entry in header.items():
        kind, shape, part = entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])]
        if kind not in _TYPES or len(part) != math.prod(shape) * int(_TYPES[kind][1][1]):
            raise ValueError(f"{path}: {name} is cut short, or of a type that is not read ({kind})")
        tensors[name] = Tensor(kind, tuple(shape), part)
    return tensors


def _as_array(values: Any) -> Any:
    """numpy's view of whatever has one, such as a torch tensor or a data frame."""
    if hasattr(values, "mask") and hasattr(type(values), "filled"):
        return values.tolist()  # a masked array: this has None where its view has no mask
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
    return values.__array__() if hasattr(values, "__array__") else values


def _plain(value: Any) -> Any:
    """The same value in Python's own numbers, strings, lists and dicts."""
    if type(value) in (int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    value = _as_array(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(item) for item in value] if isinstance(value, (list, tuple, range)) else value


def _flatten(name: str, rows: list[Any]) -> tuple[list[Any], tuple[int, ...]]:
    """Cells in C order, and their shape. None fills out short rows and absent vectors."""
    if not all(isinstance(row, list) for row in rows):
        raise ValueError(f"{name} must be rows, each a list with an entry for each position")
    length = max(map(len, rows), default=0)
    cells = [cell for row in rows for cell in row + [None] * (length - len(row))]
    widths = {len(cell) if isinstance(cell, list) else -1 for cell in cells if cell is not None}
    if len(widths) > 1:
        raise ValueError(f"{name} has vectors of different lengths, or both vectors and numbers")
    if (width := max(widths, default=-1)) < 0:
        return cells, (len(rows), length)
    return [x for cell in cells for x in cell or [None] * width], (len(rows), length, width)


class _Rows:
    """The tensors of a data file, and the names that their ids stand for."""

    def __init__(self, names: dict[str, list[str]]) -> None:
        self.names = names
        self.tensors: dict[str, Tensor] = {}
        self.lengths: list[int] = []

    def add(self, name: str, values: Any, names_key: str = "") -> None:
        values = _as_array(values)
        typestr = getattr(values, "__array_interface__", {}).get("typestr")
        kinds = [kind for kind, (_, t) in _TYPES.items() if typestr in ("<" + t, "|" + t)]
        if kinds and len(values.shape) >= 2:
            lengths = [values.shape[1]] * len(values)
            self.tensors[name] = Tensor(kinds[0], values.shape, memoryview(values.tobytes()))
        else:
            rows = _plain(values)
            cells, shape = _flatten(name, rows)
            lengths = [len(row) for row in rows]
            if any(isinstance(cell, str) for cell in cells):
                cells = self.number(name, cells, names_key)
            real = any(isinstance(cell, float) for cell in cells)
            kind, blank = ("F64", math.nan) if real else ("I64", _UNDEFINED)
            numbers = array.array(_TYPES[kind][0], [blank if x is None else x for x in cells])
            self.tensors[name] = Tensor(kind, shape, memoryview(numbers).cast("B"))
        self.lengths = self.lengths or lengths
        if lengths != self.lengths:
            raise ValueError(f"{name} must have as many rows as tokens, and each as long")

    def number(self, name: str, cells: list[Any], names_key: str) -> list[int | None]:
        """Targets that are all tokens keep the tokens' ids. Other names are sorted."""
        words = {cell for cell in cells if isinstance(cell, str)}
        inherited = self.names.get("token_names", []) if name == "targets" else []
        names = self.names.get(names_key) or (inherited if words <= {*inherited} else sorted(words))
        if names_key:
            self.names[names_key] = names
        ids: dict[Any, int | None] = {word: i for i, word in enumerate(names)}
        ids.update({None: None, _UNDEFINED: None})
        for stray in (cell for cell in cells if cell not in ids):
            raise ValueError(f"{name} has {stray!r}, which is not among its names")
        return [ids[cell] for cell in cells]


def _names(key: str, names: Any) -> list[str]:
    """In order of id, from a sequence or from a mapping in either direction."""
    if isinstance(names, (set, frozenset)):
        raise ValueError(f"{key} is a set, which has no order; give a list")
    if not hasattr(names, "items"):
        return [str(name) for name in _plain(names)]
    pairs = _plain(list(names.items()))
    ids = range(len(pairs))
    readings = {
        tuple(str(by_id[i]) for i in ids)
        for by_id in (dict(pairs), {i: name for name, i in pairs})
        if by_id.keys() == set(ids)
    }
    if len(readings) != 1:
        raise ValueError(
            f"{key} must pair names with the ids 0 to {len(pairs) - 1}, each once and in one "
            "direction only; or give a list, in order of id"
        )
    return list(readings.pop())


def _refuse_ids(targets: Any, true_probs: Any) -> None:
    """Where save_rows chose the outputs' ids, the caller's numbers cannot mean them."""
    cells = [] if targets is None else _flatten("targets", _plain(targets))[0]
    if any(cell is not None and cell >= 0 for cell in cells):
        raise ValueError(
            "tokens are strings but targets are numbers, which would be taken as ids among the "
            "sorted tokens. Give the targets as strings too; or pass output_names if they are "
            "labels, or token_names if they are the ids of tokens"
        )
    if true_probs is not None:
        raise ValueError(
            "true_probs has a column for each id, but the strings were given no ids. Pass "
            "token_names, or output_names if the targets are not tokens, in the columns' order"
        )


def save_rows(
    path: PathLike,
    tokens: Any,
    targets: Any = None,
    classes: Any = None,
    features: Mapping[str, Any] | None = None,
    true_probs: Any = None,
    *,
    token_names: Any = (),
    output_names: Any = (),
    class_names: Any = (),
) -> Path:
    """Writes a safetensors data file, for task.path or data=, and returns its path.

    Each argument is [rows, positions] or [rows, positions, k]: lists, whose rows may differ in
    length, or an array or tensor. Entries are numbers or names; None is unscored or undefined.
    """
    given = {"token_names": token_names, "output_names": output_names, "class_names": class_names}
    given = {key: _names(key, names) for key, names in given.items()}
    rows = _Rows(dict(given))
    for name, values, names_key in [
        ("tokens", tokens, "token_names"),
        ("targets", targets, "output_names"),
        ("classes", classes, "class_names"),
        ("true_probs", true_probs, ""),
        *((f"feature.{name}", values, "") for name, values in (features or {}).items()),
    ]:
        if values is not None:
            rows.add(name, values, names_key)
    outputs = rows.names["output_names"] or rows.names["token_names"]
    if outputs and outputs not in (given["output_names"], given["token_names"]):
        _refuse_ids(None if rows.names["output_names"] else targets, true_probs)
    metadata = {key: json.dumps(names) for key, names in rows.names.items() if names}
    path = Path(path).expanduser()
    _write_tensors(path, rows.tensors, {**metadata, **_MARK})
    return path


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    with open(path, "rb") as file, contextlib.suppress(ValueError):
        return bool(_MARK.items() <= _read_header(file)[0].get("__metadata__", {}).items())
    return path.stat().st_size == 0


def _write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """The file appears whole, so a command that has the old one open is not disturbed."""
    if not _is_replaceable(path):
        raise FileExistsError(f"{path} is not from save_rows; remove it, or choose another name")
    widest_first = sorted(tensors.items(), key=lambda item: -int(_TYPES[item[1].kind][1][1]))
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, tensor in widest_first:
        span = [end, end := end + len(tensor.buffer)]
        header[name] = {"dtype": tensor.kind, "shape": tensor.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        with open(Path(folder, "rows"), "wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            file.writelines(tensor.buffer for _, tensor in widest_first)
        os.replace(file.name, path)


# ---- Running a program ----


def _find(program: str) -> str:
    """In $HEADLIGHT_BIN; or else installed or built with this file, or on the PATH."""
    above = Path(__file__).resolve().parents
    near = [above[i] / to for i, to in ((4, "bin"), (2, "build/bin")) if i < len(above)]
    usual = os.pathsep.join([*map(str, near), *os.get_exec_path()])
    if found := shutil.which(program, path=os.environ.get("HEADLIGHT_BIN") or usual):
        return os.path.abspath(found)
    raise Error(f"{program} is not found: run make install, or set HEADLIGHT_BIN to its folder", 1)


def _lines(descriptor: int) -> Iterator[str]:
    """What arrives there until it closes. A progress bar starts with \\r and ends with ESC [K."""
    pending = b""
    try:
        while chunk := os.read(descriptor, 4096):
            *whole, pending = re.split(rb"\r?\n|(?<=\x1b\[K)", pending + chunk)
            yield from (line.decode(errors="replace") for line in whole)
    except OSError as error:
        if error.errno != errno.EIO:  # which is how a terminal says that it has closed
            raise


def _relay(descriptor: int, program: str, errors: list[str]) -> None:
    """Copies notes and progress to sys.stderr, and keeps the errors."""
    shown = 0
    for line in _lines(descriptor):
        if line.startswith(program + ": "):
            errors.append(line[len(program) + 2 :])
        elif line.endswith("\x1b[K"):  # a notebook cannot erase, so spaces cover the last bar
            bar = line[1:-3]
            print("\r" + bar.ljust(shown), end="" if bar else "\r", file=sys.stderr, flush=True)
            shown = len(bar)
        elif errors:  # a program ends with its error, so this is the form below it
            errors.append(line)
        else:
            print(line, file=sys.stderr, flush=True)


def _execute(program: str, words: list[str], stdin: IO[bytes] | None = None) -> str:
    """Returns the standard output. Where someone is watching, standard error is a terminal."""
    command = [_find(program), *words]
    watched = "ipykernel" in sys.modules or sys.stderr.isatty()
    ours, theirs = os.openpty() if watched else os.pipe()
    width = shutil.get_terminal_size((100, 0)).columns
    environment = {**os.environ, "COLUMNS": str(width), "NO_COLOR": "1", "TERM": "ansi"}
    errors: list[str] = []
    with tempfile.TemporaryFile() as out, open(ours, "rb"):
        with open(theirs, "wb"):
            child = subprocess.Popen(
                command, stdin=stdin or subprocess.DEVNULL, stdout=out, stderr=theirs,
                env=environment,
            )  # fmt: skip
        try:
            _relay(ours, program, errors)
        except BaseException as stop:  # the trainer saves at either signal
            interrupted = isinstance(stop, KeyboardInterrupt)
            child.send_signal(signal.SIGINT if interrupted else signal.SIGTERM)
            _relay(ours, program, errors)
            child.wait()
            if interrupted:
                raise KeyboardInterrupt(*errors) from None
            raise
        if (status := child.wait()) != 0:
            message = "\n".join(errors) or f"{program} was ended by signal {-status}"
            raise Error(re.sub(r"/dev/stdin(:\d+)*", "config", message), status)
        out.seek(0)
        return out.read().decode(errors="replace")


# ---- Commands and their flags ----


@functools.cache
def _usage(program: str, *command: str) -> dict[str, Any]:
    """The help, with `flags` by keyword: --dry-run is dry_run, and --class is class_."""
    usage: dict[str, Any] = json.loads(_execute(program, [*command, "--help=json"]))
    flags = {flag["name"][2:].replace("-", "_"): flag for flag in usage["flags"]}
    usage["has_json"] = "with_json" in flags
    usage["flags"] = {
        name + "_" * keyword.iskeyword(name): flag
        for name, flag in flags.items()
        if name not in ("json", "with_json", "help", "version")
    }
    return usage


def _commands() -> dict[str, str]:
    """Each command's program."""
    return {name: program for program in (_TRAIN, _ANALYZE) for name in _usage(program)["commands"]}


def _hint(word: str, known: Any) -> str:
    return "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(word, known, 1))


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_toml_pairs(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, (str, bool)):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, (int, float)):
        return repr(value)
    raise TypeError(f"a config cannot hold {value!r}")


def _toml_pairs(table: dict[str, Any]) -> Iterator[str]:
    """A key may be dotted, as in {"model.n_layers": [1, 2]}. None leaves it out."""
    for key, value in table.items():
        if value is not None:
            yield ".".join(map(_toml, key.split("."))) + " = " + _toml(value)


def _word(value: Any) -> str:
    """A list is joined by commas, with names quoted as the cells of a data file are."""
    if not isinstance(value, list):
        return "yes" if value is True else "no" if value is False else str(value)
    cells = map(str, value)
    return ",".join(
        '"' + c.replace('"', '""') + '"' if re.search('[\\s,;"#]', c) else c for c in cells
    )


def _spell(flag: dict[str, Any], value: Any) -> list[str]:
    name, value = flag["name"], _plain(value)
    if flag["value"] is None or value is None:
        return [name] if value else []
    if isinstance(value, dict):
        write = _toml if flag["value"] == "KEY=VALUE" else _word
        return [f"{name}={key}={write(item)}" for key, item in value.items()]
    several = flag["repeats"] and isinstance(value, list)
    return [f"{name}={_word(item)}" for item in (value if several else [value])]


def _as_path(value: Any, kind: str | None, spare: Path) -> Any:
    """Where a program wants a file, Python may hold what would be in it. That goes to `spare`."""
    if isinstance(value, (str, os.PathLike)):
        is_path = kind in ("CONFIG", "FILE", "DIR", "MODEL", "RUN", "SWEEP")
        return os.path.expanduser(value) if is_path else value
    if kind == "CONFIG":  # as standard input, so that its paths start from the current folder
        spare.with_name("stdin").write_text("\n".join(_toml_pairs(_plain(value))), "utf-8")
        return "/dev/stdin"
    if kind != "FILE":
        return value
    path = spare.with_suffix(".safetensors")
    if value is True or value is False:
        return path if value else None
    return save_rows(path, **value) if isinstance(value, Mapping) else save_rows(path, value)


class Result(dict[str, Any]):
    """A command's JSON, which prints as its text does. save=True fills `tensors`, and a report
    has its page as `html`."""

    text = ""
    html: str | None = None
    tensors: dict[str, Tensor]

    def __repr__(self) -> str:
        return self.text.rstrip("\n") or super().__repr__()

    def _repr_html_(self) -> str | None:
        if self.html is None:
            return None
        # Without the base, a link to a section would load the notebook inside its own cell.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            '<iframe sandbox="allow-scripts" style="width: 100%; height: 720px; border: 0" '
            f'title="Headlight report" srcdoc="{html.escape(page)}"></iframe>'
        )


def _call(program: str, command: list[str], operand: Any, keywords: dict[str, Any]) -> Result:
    usage = _usage(program, *command)
    flags = usage["flags"]
    for name in keywords.keys() - flags.keys():
        raise TypeError(f"{(command or ['train'])[0]}() has no keyword {name}{_hint(name, flags)}")
    with tempfile.TemporaryDirectory(prefix="headlight-") as folder:
        scratch = Path(folder)
        keywords = {name: value for name, value in keywords.items() if value is not None}
        unsaved = command == ["report"] and not keywords.keys() & {"out", "figures"}
        if unsaved:
            keywords["out"] = scratch / "report.html"
        words = command + ["--with-json"] * usage["has_json"]
        for name, value in keywords.items():
            words += _spell(flags[name], _as_path(value, flags[name]["value"], scratch / name))
        if operand is not None:
            words += ["--", os.fspath(_as_path(operand, usage["operands"], scratch / "operand"))]
        with open(scratch / "stdin", "a+b") as stdin:
            stdin.seek(0)
            output = _execute(program, words, stdin)

        first, _, rest = output.partition("\n") if usage["has_json"] else ("{}", "", output)
        result = Result(json.loads(first))
        result.text = rest
        if keywords.get("save") is True:
            result.tensors = read_tensors(scratch / "save.safetensors")
        if command == ["report"] and "report" in result:
            result.html = Path(result["report"]).read_text(encoding="utf-8")
        if unsaved:
            result["report"] = None
            result.text = "A page, which a notebook shows. Pass out=FILE to keep it."
    return result


def _function(name: str, call: Callable[..., Result], *operand: str) -> Callable[..., Result]:
    """Gives a command the name, signature and docstring that help() and a notebook show."""
    usage, Parameter = _usage(_commands()[name], name), inspect.Parameter
    parameters = [Parameter(word, Parameter.POSITIONAL_ONLY) for word in operand]
    parameters += [Parameter(key, Parameter.KEYWORD_ONLY, default=None) for key in usage["flags"]]
    lines = [f"{key}={f['value'] or True}: {f['help']}" for key, f in usage["flags"].items()]
    call.__name__ = call.__qualname__ = name
    call.__doc__ = "\n".join([usage["about"], "", *lines])
    call.__dict__["__signature__"] = inspect.Signature(parameters)
    return call


# ---- Models ----


class Model(os.PathLike[str]):
    """A run, a sweep or a weights file. Each command of the programs is a method."""

    def __init__(self, path: PathLike, **defaults: Any) -> None:
        self.path = Path(path).expanduser().absolute()
        self.defaults = defaults
        self.training = Result()

    def __fspath__(self) -> str:
        """From the current folder if it is under that, since results quote it."""
        here = Path.cwd()
        return str(self.path.relative_to(here) if here in self.path.parents else self.path)

    def __repr__(self) -> str:
        return self.training.text.rstrip("\n") or f"headlight.load({os.fspath(self)!r})"

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._methods()]

    @staticmethod
    def _methods() -> list[str]:
        commands = _commands().items()
        return [name for name, at in commands if not _usage(at, name)["operands"].startswith("[")]

    def __getattr__(self, name: str) -> Callable[..., Result]:
        if name.startswith("_") or name not in self._methods():
            hint = "" if name.startswith("_") else _hint(name, dir(self))
            raise AttributeError(f"a model has no {name}{hint}")
        program = _commands()[name]
        usage = _usage(program, name)

        def method(**keywords: Any) -> Result:
            if program == _TRAIN:
                operand = Path(self, "config.toml") if usage["operands"] == "CONFIG" else self
                return _call(program, [name], operand, keywords)
            defaults = {key: value for key, value in self.defaults.items() if key in usage["flags"]}
            if isinstance(defaults.get("set"), Mapping) and isinstance(
                keywords.get("set"), Mapping
            ):
                keywords["set"] = {**defaults["set"], **keywords["set"]}
            return _call(program, [name], self, {**defaults, **keywords})

        return _function(name, method)

    def cache(self, **keywords: Any) -> dict[str, Tensor]:
        """The activations, under TransformerLens's names. The keywords are those of eval."""
        return self.eval(save=True, **keywords).tensors

    def metrics(self) -> list[dict[str, float]]:
        """The rows of a run's metrics.csv, with NaN for an empty cell."""
        with open(self.path / "metrics.csv", newline="", encoding="utf-8") as file:
            return [
                {key: int(x) if key == "step" else float(x or "nan") for key, x in row.items()}
                for row in csv.DictReader(file)
            ]


def load(path: PathLike, **defaults: Any) -> Model:
    """A run, a sweep or a weights file. Each analysis that takes one of these keywords, such as
    set=, map= or data=, is given it."""
    known = _usage(_ANALYZE, "eval")["flags"]
    for name in defaults.keys() - known.keys():
        raise TypeError(f"load() has no keyword {name}{_hint(name, known)}")
    if not Path(path).expanduser().exists():
        raise Error(f"{os.fspath(path)}: there is no such run or weights file")
    return Model(path, **defaults)


def train(config: Config, **keywords: Any) -> Model:
    """Trains a config, given as a dict or a path, or every run of its sweep.

    The keywords are the flags of headlight-train: out="runs/one", set={"model.n_layers": 1}, and
    so on. An interrupt saves the run, and the same call resumes it. The model's `training` is the
    trainer's result.
    """
    if keywords.get("out") is None:
        name = "config" if isinstance(config, Mapping) else Path(config).stem
        keywords["out"] = Path("runs", name)
    model = Model(keywords["out"])
    model.training = _call(_TRAIN, [], config, keywords)
    return model


def __getattr__(name: str) -> Any:
    """Each command is also a function: headlight.sample(config), headlight.keys("max")."""
    if name == "__version__":
        return _usage(_TRAIN)["version"]
    if name.startswith("_") or name not in _commands():
        raise AttributeError(f"module 'headlight' has no attribute {name!r}")

    def function(operand: Any = None, /, **keywords: Any) -> Result:
        return _call(_commands()[name], [name], operand, keywords)

    return _function(name, function, "operand")


def __dir__() -> list[str]:
    return ["Error", "Model", "Result", "Tensor", "load", "read_tensors", "save_rows", "train",
            *_commands()]  # fmt: skip
