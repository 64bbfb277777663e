"""The two tutorials' models in PyTorch: the oracle for the golden files, and the peer in the benchmarks."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.proj = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        context = F.scaled_dot_product_attention(q, k, v)
        return self.proj(context.transpose(1, 2).flatten(2))

    def first_token(self, x: Tensor) -> Tensor:
        """The same for the class token alone, with the key and value products folded away."""
        w_q, w_k, w_v = self.qkv.weight.unflatten(0, (3, self.heads, -1))
        q = torch.einsum("bd,hed->bhe", x[:, 0], w_q)
        probes = torch.einsum("bhe,hed->bhd", q, w_k) / math.sqrt(q.shape[-1])
        pooled = (probes @ x.mT).softmax(-1) @ x
        return self.proj(torch.einsum("bhd,hed->bhe", pooled, w_v).flatten(1)).unsqueeze(1)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential()
        self.mlp.add_module("fc1", nn.Linear(width, 4 * width))
        self.mlp.add_module("act", nn.GELU())
        self.mlp.add_module("fc2", nn.Linear(4 * width, width))

    def forward(self, x: Tensor, class_only: bool) -> Tensor:
        normed = self.norm1(x)
        x = x[:, :1] + self.attn.first_token(normed) if class_only else x + self.attn(normed)
        return x + self.mlp(self.norm2(x))


class PaddleViT(nn.Module):
    """The Paddle tutorial's model, with timm's tensor names. `saving` computes the last block for one token."""

    def __init__(
        self, size: int = 120, patch: int = 8, width: int = 256, heads: int = 16, depth: int = 1, saving: bool = False
    ) -> None:
        super().__init__()
        self.saving = saving
        projection = nn.Conv2d(3, width, patch, stride=patch)
        self.patch_embed = nn.ModuleDict({"proj": projection})
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.pos_embed = nn.Parameter(torch.empty(1, (size // patch) ** 2 + 1, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, 3)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif parameter.dim() > 1:
                nn.init.trunc_normal_(parameter, std=0.02, a=-0.04, b=0.04)
        nn.init.kaiming_normal_(projection.weight)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](images).flatten(2).mT
        x = torch.cat([self.cls_token.expand(len(images), -1, -1), patches], dim=1) + self.pos_embed
        for index, block in enumerate(self.blocks, start=1):
            x = block(x, self.saving and index == len(self.blocks))
        return self.head(self.norm(x[:, 0]))


class PatchEmbedding(nn.Module):
    def __init__(self, channels: int, size: int, patch: int, width: int, dropout: float) -> None:
        super().__init__()
        self.patcher = nn.Sequential(nn.Conv2d(channels, width, patch, stride=patch))
        self.cls_token = nn.Parameter(torch.randn(1, 1, width))
        self.pos_embed = nn.Parameter(torch.randn(1, (size // patch) ** 2 + 1, width))
        self.rate = dropout

    def forward(self, images: Tensor) -> Tensor:
        tokens = [self.cls_token.expand(len(images), -1, -1), self.patcher(images).flatten(2).mT]
        return F.dropout(torch.cat(tokens, dim=1) + self.pos_embed, self.rate, self.training)


class EncoderViT(nn.Module):
    """The PyTorch tutorial's model over nn.TransformerEncoder, with the tensor names that its users' files have."""

    def __init__(
        self,
        classes: int,
        channels: int = 3,
        size: int = 224,
        patch: int = 16,
        width: int = 768,
        hidden: int = 2048,
        heads: int = 12,
        depth: int = 12,
        dropout: float = 0.01,
        activation: str = "gelu",
    ) -> None:
        super().__init__()
        self.patch_embedding = PatchEmbedding(channels, size, patch, width, dropout)
        layer = nn.TransformerEncoderLayer(width, heads, hidden, dropout, activation, batch_first=True, norm_first=True)
        self.encoder_layers = nn.TransformerEncoder(layer, depth, enable_nested_tensor=False)
        self.MLP = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, images: Tensor) -> Tensor:
        return self.MLP(self.encoder_layers(self.patch_embedding(images))[:, 0])


def with_last_block_saving(model: Any) -> nn.Module:
    """Has the last block ask only the class token's query, and run its MLP for that token alone."""
    if isinstance(model, PaddleViT):
        model.saving = True
        return model
    is_timm = hasattr(model, "blocks")
    block = model.blocks[-1] if is_timm else model.encoder_layers.layers[-1]

    def timm_block(x: Tensor, **_: object) -> Tensor:
        attention = block.attn
        q, k, v = attention.qkv(block.norm1(x)).unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
        context = F.scaled_dot_product_attention(q[:, :, :1], k, v, dropout_p=attention.attn_drop.p)
        x = x[:, :1] + attention.proj_drop(attention.proj(context.transpose(1, 2).flatten(2)))
        return x + block.mlp(block.norm2(x))

    def encoder_layer(x: Tensor, **_: object) -> Tensor:
        normed = block.norm1(x)
        x = x[:, :1] + block.dropout1(block.self_attn(normed[:, :1], normed, normed, need_weights=False)[0])
        return x + block.dropout2(block.linear2(block.dropout(block.activation(block.linear1(block.norm2(x))))))

    block.forward = timm_block if is_timm else encoder_layer
    return model
