"""Attention-only models as people write them in plain PyTorch, one for each usual layout."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

# The heads fill the stream, so the matrices are square and no shape gives away a wrong turn.
N_HEADS, D_HEAD = 3, 4
D_MODEL = N_HEADS * D_HEAD


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    q, k, v = (x.unflatten(-1, (-1, D_HEAD)).transpose(1, 2) for x in (q, k, v))
    mixed = scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=mask is None)
    return mixed.transpose(1, 2).flatten(2)


class Multihead(nn.MultiheadAttention):
    def __init__(self, n_ctx: int) -> None:
        super().__init__(D_MODEL, N_HEADS, batch_first=True)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(n_ctx))

    def __call__(self, x: Tensor) -> Tensor:
        return self.forward(x, x, x, attn_mask=self.mask)[0]


class Fused(nn.Module):
    """It stores a window, under GPT-2's name for a mask."""

    def __init__(self, n_ctx: int) -> None:
        super().__init__()
        self.c_attn, self.c_proj = nn.Linear(D_MODEL, 3 * D_MODEL), nn.Linear(D_MODEL, D_MODEL)
        self.register_buffer("bias", torch.ones(1, 1, n_ctx, n_ctx).tril().triu(-3))

    def forward(self, x: Tensor) -> Tensor:
        return self.c_proj(attend(*self.c_attn(x).chunk(3, dim=-1), mask=self.bias == 1))


class ThreeLinears(nn.Module):
    def __init__(self, _n_ctx: int) -> None:
        super().__init__()
        self.v_proj, self.k_proj, self.q_proj, self.out_proj = (
            nn.Linear(D_MODEL, D_MODEL) for _ in range(4)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.out_proj(attend(self.q_proj(x), self.k_proj(x), self.v_proj(x)))


class Head(nn.Module):
    def __init__(self, n_ctx: int) -> None:
        super().__init__()
        self.key, self.query, self.value = (
            nn.Linear(D_MODEL, D_HEAD, bias=False) for _ in range(3)
        )
        self.register_buffer("tril", torch.ones(n_ctx, n_ctx).tril())

    def forward(self, x: Tensor) -> Tensor:
        return attend(self.query(x), self.key(x), self.value(x), mask=self.tril == 1)


class EachHead(nn.Module):
    def __init__(self, n_ctx: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(Head(n_ctx) for _ in range(N_HEADS))
        self.proj = nn.Linear(D_MODEL, D_MODEL)

    def forward(self, x: Tensor) -> Tensor:
        return self.proj(torch.cat([head(x) for head in self.heads], dim=-1))


ATTENTIONS = (Multihead, Fused, ThreeLinears, EachHead)


class Model(nn.Module):
    def __init__(self, attention: type, with_norms: bool, d_vocab: int, n_ctx: int) -> None:
        super().__init__()
        norm = nn.LayerNorm if with_norms else nn.Identity
        self.tok_emb, self.pos_emb = nn.Embedding(d_vocab, D_MODEL), nn.Embedding(n_ctx, D_MODEL)
        self.blocks = nn.ModuleList(
            nn.ModuleDict({"ln": norm(D_MODEL), "attn": attention(n_ctx)}) for _ in range(2)
        )
        self.ln_f, self.lm_head = norm(D_MODEL), nn.Linear(D_MODEL, d_vocab)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tok_emb(tokens) + self.pos_emb.weight
        for block in self.blocks:
            x = x + block["attn"](block["ln"](x))
        return self.lm_head(self.ln_f(x))
