#!/usr/bin/env python3
"""Times the analyzer beside the same work in TransformerLens, on random weights and rows.

usage: analysis_peer.py HEADLIGHT_ANALYZE THREADS SHAPE [COMMAND]...

Ours is a whole process in float64. The peer is warm, in float32, with its model in memory. On a
busy machine, pass one thread and read the ratio of CPU times.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformer_lens import HookedTransformer, HookedTransformerConfig

# d_model, d_vocab and rows, for two layers of 8 heads and rows of 128 tokens
SHAPES = {"mid": (256, 512, 128), "lm": (512, 48262, 8)}


def clocks() -> tuple[float, float]:
    used = os.times()
    return time.perf_counter(), time.process_time() + used.children_user + used.children_system


def timed(work: Callable[[], object]) -> tuple[float, float]:
    before = clocks()
    work()
    after = clocks()
    return after[0] - before[0], after[1] - before[1]


def replace_by_mean(head: int, z: torch.Tensor, hook: object) -> None:
    z[:, :, head] = z[:, :, head].mean(dim=0)


def peer_work(model: HookedTransformer, tokens: torch.Tensor, command: str) -> None:
    """It has no path expansion, so `paths` stands beside a plain pass."""
    if command == "heads":
        model.run_with_cache(tokens, return_type=None, names_filter=lambda n: "pattern" in n)
    elif command == "circuits":
        model.QK.svd()
        model.OV.svd()
        _ = (model.W_E @ model.OV @ model.W_U).eigenvalues
    else:
        model(tokens, return_type="loss")
    for index in range(16 if command == "ablate" else 0):
        hook = (f"blocks.{index // 8}.attn.hook_z", partial(replace_by_mean, index % 8))
        model.run_with_hooks(tokens, return_type="loss", fwd_hooks=[hook])


def main(folder: Path, analyze: str, threads: str, shape: str, *commands: str) -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(int(threads))
    width, vocabulary, rows = SHAPES[shape]
    config = HookedTransformerConfig(
        n_layers=2, n_heads=8, d_model=width, d_head=width // 8, d_vocab=vocabulary, n_ctx=128,
        attn_only=True, normalization_type="LN", device="cpu",
    )  # fmt: skip
    model, tokens = HookedTransformer(config), torch.randint(vocabulary, (rows, 128))
    weights, data = folder / "model.safetensors", folder / "rows.safetensors"
    save_file({name: x.contiguous() for name, x in model.named_parameters()}, weights)
    save_file({"tokens": tokens}, data)
    peer_work(model, tokens, "eval")
    print(f"{shape:9}  seconds: ours    peer   ratio      CPU: ours    peer   ratio")
    for command in commands or ("eval", "ablate", "heads", "paths", "circuits"):
        line = [analyze, command, weights, "--data", data, "--json", "--threads", threads]
        ours = timed(partial(subprocess.run, line, check=True, capture_output=True))
        peer = timed(partial(peer_work, model, tokens, command))
        cells = (f"{a:15.2f} {b:7.2f} {a / b:7.2f}" for a, b in zip(ours, peer, strict=True))
        print(f"{command:9}", "".join(cells), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
