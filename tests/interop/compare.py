"""Compares Headlight's logits with those of the installed TransformerLens, in both directions.

Usage: compare.py FOLDER_OF_PROGRAMS
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import modules
import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

VERSION = version("transformer-lens")
MAJOR = VERSION.split(".")[0]
# Version 4 computes its norms and rotations in float32, whatever the model's dtype.
TOLERANCE = 1e-9 if MAJOR == "3" else 1e-4

NORMS = {"none": None, "layernorm": "LN", "layernorm_pre": "LNPre", "rms": "RMS"}
POSITIONS = {"learned": "standard", "shortformer": "shortformer", "rotary": "rotary"}
# d_model equals d_vocab, where a transposed matrix would go unnoticed by its shape.
SIZES = {"n_layers": 2, "n_heads": 3, "d_model": 12, "d_head": 6, "n_ctx": 9}
D_VOCAB = 12

WINDOW = "s <= d and d - s < 3"
# Each of our further options, and the same in a config of theirs.
OPTIONS: list[tuple[dict[str, Any], dict[str, Any]]] = [
    ({"attention_scale": 3.7}, {"attn_scale": 3.7}),
    ({"attention_scale": 1}, {"use_attn_scale": False}),
    ({"norm_epsilon": 0.1}, {"eps": 0.1}),
    ({"rotary_base": 50}, {"rotary_base": 50}),
    ({"mask": "bidirectional"}, {"attention_dir": "bidirectional"}),
]
if MAJOR == "3":  # version 4's native model has no local attention
    LOCAL = {"use_local_attn": True, "window_size": 3}
    OPTIONS += [
        ({"mask": WINDOW}, LOCAL | {"attn_types": ["local", "local"]}),
        ({"mask": ["causal", WINDOW]}, LOCAL | {"attn_types": ["global", "local"]}),
    ]

Result = tuple[str, float]


def build(config: dict[str, Any]) -> torch.nn.Module:
    """A float64 model of the installed version."""
    if MAJOR == "3":
        from transformer_lens import HookedTransformer, HookedTransformerConfig

        return HookedTransformer(HookedTransformerConfig(**config, dtype=torch.float64)).double()
    from transformer_lens.config import TransformerBridgeConfig
    from transformer_lens.model_bridge import TransformerBridge

    with redirect_stdout(None):  # it announces the change of dtype
        return TransformerBridge.boot_native(TransformerBridgeConfig(**config)).to(torch.float64)


class Comparison:
    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs, self.folder = programs, folder
        self.tokens = torch.randint(D_VOCAB, (4, SIZES["n_ctx"]))
        # Targets of their own, since a bidirectional model would see the next token.
        rows = {"tokens": self.tokens, "targets": self.tokens.flip(1)}
        save_file(rows, folder / "rows.safetensors")

    def run(self, program: str, *words: object) -> None:
        command = [str(word) for word in (self.programs / f"headlight-{program}", *words)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)}\n{done.stderr}")

    def difference(self, model: torch.nn.Module, weights: str, *settings: str) -> float:
        flags = [word for setting in settings for word in ("--set", f"model.{setting}")]
        flags += ["--data", "rows.safetensors", "--save", "saved"]
        self.run("analyze", "eval", weights, *flags)
        ours = load_file(self.folder / "saved")["logits"]
        return (ours - model(self.tokens)).abs().max().item()

    def ours_there(self, norm: str, positions: str, **options: object) -> Iterator[Result]:
        """A briefly trained model, so that its gains and biases are not at their first values."""
        run = tempfile.mkdtemp(dir=self.folder)
        settings = SIZES | {"normalization": norm, "positions": positions} | options
        lines = [f"model.{key} = {json.dumps(value)}" for key, value in settings.items()]
        lines += ['task.name = "file"', 'task.path = "rows.safetensors"']
        lines += [f"task.d_vocab = {D_VOCAB}", f"task.d_vocab_out = {D_VOCAB}"]
        lines += ["train.steps = 20", "train.lr = 0.03"]
        (self.folder / "config.toml").write_text("\n".join(lines))
        self.run("train", "config.toml", "--out", run, "--quiet", "--threads", 1)
        assert "embed.W_E" in load_file(self.folder / run / "model.safetensors")
        for flags in ([], ["--fold", "--float64"]):
            self.run("analyze", "export", run, "-o", "export", "--target", MAJOR, *flags)
            with safe_open(self.folder / "export", "pt") as file:
                model = build(json.loads(file.metadata()["config"]))
            model.load_state_dict(load_file(self.folder / "export"), strict=True)
            yield " ".join(["export", *flags]), self.difference(model, run)
        if not options and positions == "learned":
            yield from self.ours_there(norm, positions, n_layers=0)

    def theirs_here(self, norm: str, positions: str, **options: object) -> Iterator[Result]:
        config = SIZES | {"d_vocab": D_VOCAB, "attn_only": True, "normalization_type": NORMS[norm]}
        config["positional_embedding_type"] = POSITIONS[positions]
        config |= options
        model = build(config)
        for parameter in model.parameters():
            # Values that every dtype below holds exactly.
            parameter.copy_((32 * torch.randn_like(parameter)).round() / 128)
        state, path = model.state_dict(), self.folder / "theirs"
        told = [f"normalization={norm}", f"positions={positions}", f"n_heads={SIZES['n_heads']}"]

        if not options:  # which a file with no config would not show
            for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
                torch.save({name: tensor.to(dtype) for name, tensor in state.items()}, path)
                yield f"state dict, {dtype}", self.difference(model, path.name, *told)
            save_file({name: tensor.contiguous().clone() for name, tensor in state.items()}, path)
            yield "safetensors", self.difference(model, path.name, *told)

        views = {name: as_strided_view(tensor) for name, tensor in state.items()}
        optimizer = torch.optim.AdamW(model.parameters()).state_dict()
        nested = {"optimizer": optimizer, "model": views, "cfg": config, "loss": np.float32(1)}
        for protocol in (2, 4):
            torch.save(nested, path, pickle_protocol=protocol)
            yield f"nested views, protocol {protocol}", self.difference(model, path.name)
        if MAJOR == "3":
            torch.save(model, path)
            yield "whole model", self.difference(model, path.name)
            torch.save(torch.compile(model), path)
            yield "compiled model", self.difference(model, path.name)
            yield from self.as_published(model, config)

    def as_published(self, model: torch.nn.Module, config: dict[str, Any]) -> Iterator[Result]:
        """A folder like those of the public language models, with their early names for keys."""
        folder = self.folder / "published"
        folder.mkdir(exist_ok=True)
        early = config | {"d_mlp": 48, "act_fn": "solu_ln", "final_rms": False}
        early["normalization"] = early.pop("normalization_type")
        if early["positional_embedding_type"] != "rotary":
            early["shortformer_pos"] = early.pop("positional_embedding_type") == "shortformer"
        (folder / "config.json").write_text(json.dumps(early))
        torch.save(model.state_dict(), folder / "model_final.pth")
        yield "folder with config.json", self.difference(model, folder.name)

    def own_modules(self) -> Iterator[Result]:
        for attention, with_norms in product(modules.ATTENTIONS, (False, True)):
            model = modules.Model(attention, with_norms, D_VOCAB, SIZES["n_ctx"]).double()
            for parameter in model.parameters():
                parameter.normal_(std=0.3)
            told = [f"n_heads={modules.N_HEADS}"] + ([] if with_norms else ["normalization=none"])
            torch.save(model.state_dict(), self.folder / "own")
            yield f"{attention.__name__} state dict", self.difference(model, "own", *told)
            torch.save(model, self.folder / "own")
            yield f"{attention.__name__} whole", self.difference(model, "own", *told)


def as_strided_view(tensor: torch.Tensor) -> torch.Tensor:
    """The same values, at an offset in a larger storage and with gaps between them."""
    return torch.stack([torch.zeros_like(tensor), tensor], dim=-1)[..., 1]


def report(direction: str, results: list[Result]) -> bool:
    failures = [(name, error) for name, error in results if not error <= TOLERANCE]
    for name, error in failures:
        print(f"FAILED {name}: logits differ by {error:.1e}")
    largest = max(error for _, error in results)
    print(f"TransformerLens {VERSION}, {direction}: {len(results)} cases, within {largest:.1e}")
    return not failures


def main() -> int:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        comparison = Comparison(Path(sys.argv[1]).resolve(), Path(folder))
        directions = {
            "our models there": (comparison.ours_there, [*POSITIONS, "none"]),
            "its models here": (comparison.theirs_here, list(POSITIONS)),
        }
        passed = True
        for direction, (cases, kinds) in directions.items():
            results = [
                (f"{norm}, {positions}, {name}", error)
                for norm, positions in product(NORMS, kinds)
                for name, error in cases(norm, positions)
            ]
            passed &= report(direction, results)
        for side, (direction, (cases, _)) in enumerate(directions.items()):
            results = [
                (f"{option[side]}, {positions}, {name}", error)
                for option, positions in product(OPTIONS, POSITIONS)
                for name, error in cases("layernorm", positions, **option[side])
            ]
            passed &= report(f"{direction}, with further options", results)
        if MAJOR == "3":
            passed &= report("plain PyTorch modules here", list(comparison.own_modules()))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
