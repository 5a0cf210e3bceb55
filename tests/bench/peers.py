#!/usr/bin/env python3
"""Prints, for each round, a peer's milliseconds for one training step, and their ratio to ours.

usage: peers.py WORKLOAD.toml PEER SECONDS ROUNDS HEADLIGHT_TRAIN

A machine's speed drifts, so each ratio is to the mean of our step just before and just after.
The step is forward, backward and AdamW in float32, with the loss at every position. Start-up,
compilation and making the batch are not timed. Exits with 3 if the peer is not installed.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

Step = Callable[[], float]
Tensor = Any  # torch's or JAX's; neither is imported until it is needed


@dataclass(frozen=True)
class Workload:
    n_layers: int
    n_heads: int
    d_model: int
    d_head: int
    n_ctx: int
    normalization: str
    d_vocab: int
    batch_size: int

    def shapes(self) -> dict[str, tuple[int, ...]]:
        width, heads = self.d_model, self.n_heads * self.d_head
        maps = {"unembed": (width, self.d_vocab)}
        for layer in range(self.n_layers):
            maps |= {f"qkv{layer}": (width, 3 * heads), f"out{layer}": (heads, width)}
        shapes = {"embed": (self.d_vocab, width), "positions": (self.n_ctx, width)}
        for name, (inputs, outputs) in maps.items():
            shapes |= {name: (outputs, inputs), name + ".b": (outputs,)}
            if self.normalization == "layernorm" and not name.startswith("out"):
                shapes |= {name + ".gain": (width,), name + ".shift": (width,)}
        return shapes


def initial_weights(work: Workload) -> dict[str, Tensor]:
    import numpy

    normal = numpy.random.default_rng(0).standard_normal
    return {
        name: (normal(shape) * 0.8 / work.d_model**0.5 + name.endswith("gain")).astype("float32")
        for name, shape in work.shapes().items()
    }


def torch_training(work: Workload, parameters: list[Tensor], logits: Callable, jit: bool) -> Step:
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    tokens, targets = torch.randint(work.d_vocab, (2, work.batch_size, work.n_ctx))
    optimizer = torch.optim.AdamW(parameters, fused=True)

    def loss() -> Tensor:
        flat = logits(tokens).reshape(-1, work.d_vocab)
        return torch.nn.functional.cross_entropy(flat, targets.reshape(-1))

    run = torch.compile(loss) if jit else loss

    def step() -> float:
        targets.random_(work.d_vocab)  # or the batch is memorised, and denormals slow the peer
        value = run()
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return value.item()

    return step


def pytorch(work: Workload, jit: bool) -> Step:
    import torch
    from torch.nn import functional as f

    w = {k: torch.from_numpy(v).requires_grad_() for k, v in initial_weights(work).items()}

    def apply(name: str, x: Tensor) -> Tensor:
        if name + ".gain" in w:
            x = f.layer_norm(x, (work.d_model,), w[name + ".gain"], w[name + ".shift"])
        return f.linear(x, w[name], w[name + ".b"])

    def logits(tokens: Tensor) -> Tensor:
        x = f.embedding(tokens, w["embed"]) + w["positions"]
        for layer in range(work.n_layers):
            qkv = apply(f"qkv{layer}", x).view(*tokens.shape, 3 * work.n_heads, work.d_head)
            z = f.scaled_dot_product_attention(*qkv.transpose(1, 2).chunk(3, 1), is_causal=True)
            x = x + apply(f"out{layer}", z.transpose(1, 2).reshape(*tokens.shape, -1))
        return apply("unembed", x)

    return torch_training(work, list(w.values()), logits, jit)


def transformer_lens(work: Workload) -> Step:
    from transformer_lens import HookedTransformer

    sizes = ("n_layers", "n_heads", "d_model", "d_head", "n_ctx", "d_vocab")
    norm = "LN" if work.normalization == "layernorm" else None
    config = {"attn_only": True, "normalization_type": norm, "device": "cpu"}
    model = HookedTransformer(config | {size: getattr(work, size) for size in sizes})
    return torch_training(work, list(model.parameters()), model, jit=False)


def jax_logits(work: Workload, w: dict[str, Tensor], tokens: Tensor) -> Tensor:
    import jax
    from jax import numpy as jnp

    def apply(name: str, x: Tensor) -> Tensor:
        if name + ".gain" in w:
            x = jax.nn.standardize(x) * w[name + ".gain"] + w[name + ".shift"]
        return x @ w[name].T + w[name + ".b"]

    x = (w["embed"][tokens] + w["positions"]).reshape(tokens.size, -1)
    for layer in range(work.n_layers):
        qkv = apply(f"qkv{layer}", x).reshape(*tokens.shape, 3 * work.n_heads, work.d_head)
        q, k, v = jnp.split(qkv.swapaxes(1, 2), 3, axis=1)
        scores = jnp.einsum("bhie,bhje->bhij", q, k) / work.d_head**0.5
        pattern = jax.nn.softmax(jnp.where(jnp.tri(work.n_ctx, dtype=bool), scores, -jnp.inf))
        x = x + apply(f"out{layer}", (pattern @ v).swapaxes(1, 2).reshape(tokens.size, -1))
    return apply("unembed", x)


def jax_training(work: Workload) -> Step:
    import jax
    import numpy
    import optax

    adamw, random = optax.adamw(1e-3), numpy.random.default_rng(0)

    def loss(w: dict[str, Tensor], batch: Tensor) -> Tensor:
        logits, targets = jax_logits(work, w, batch[0]), batch[1].ravel()
        return optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()

    @partial(jax.jit, donate_argnums=0)
    def advance(state: tuple, batch: Tensor) -> tuple[tuple, Tensor]:
        value, gradient = jax.value_and_grad(loss)(state[0], batch)
        updates, moments = adamw.update(gradient, state[1], state[0])
        return (optax.apply_updates(state[0], updates), moments), value

    weights = jax.device_put(initial_weights(work))
    state = (weights, adamw.init(weights))

    def step() -> float:
        nonlocal state
        batch = random.integers(work.d_vocab, size=(2, work.batch_size, work.n_ctx), dtype="int32")
        state, value = advance(state, batch)
        return float(value)

    return step


PEERS: dict[str, Callable[[Workload], Step]] = {
    "TransformerLens": transformer_lens,
    "PyTorch": partial(pytorch, jit=False),
    "torch.compile": partial(pytorch, jit=True),
    "JAX": jax_training,
}


def peer_ms(step: Step, seconds: float) -> float:
    warm_up, times = 2, []
    while len(times) < warm_up + 5 or sum(times[warm_up:]) < seconds:
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times[warm_up:])


def our_ms(train: str, path: str, seconds: str) -> float:
    report = subprocess.check_output([train, "bench", path, "--seconds", seconds, "--json"])
    return float(json.loads(report)["ms_per_step"])


def main(path: str, peer: str, seconds: str, rounds: str, train: str) -> None:
    with open(path, "rb") as file:
        config = tomllib.load(file)
    work = Workload(
        **config["model"],
        d_vocab=config["task"]["d_vocab"],
        batch_size=config["train"]["batch_size"],
    )
    try:
        step = PEERS[peer](work)
    except ImportError:
        sys.exit(3)
    step()  # compiles it
    before = our_ms(train, path, seconds)
    for _ in range(int(rounds)):
        theirs, after = peer_ms(step, float(seconds)), our_ms(train, path, seconds)
        print(theirs, 2 * theirs / (before + after))
        before = after


if __name__ == "__main__":
    main(*sys.argv[1:])
