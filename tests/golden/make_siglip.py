"""Writes siglip/ beside this script: a tiny SigLIP that knows three colours, with what transformers makes of it.

scripts/setup peers && .env/peers/bin/python tests/golden/make_siglip.py
"""

import io
import json
import shutil
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import torch.nn.functional as F
import transformers
from PIL import Image
from torch import Tensor

HERE = Path(__file__).parent
FOLDER = HERE / "siglip"
COLOURS = ["red", "green", "blue"]
NAMES = ["Red", "GRÜN", "蓝色 blue", "a sky, at night"]
TOKENS = 40


def prompt(name: str) -> str:
    return f"this is a photo of {name}.".lower()


def train_tokenizer() -> Any:
    """With the ids and the fallback to bytes of SigLIP 2's."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([prompt(name) for name in COLOURS] * 10),
        model_writer=model,
        model_type="bpe",
        vocab_size=305,
        byte_fallback=True,
        add_dummy_prefix=False,
        normalization_rule_name="identity",
        pad_id=0,
        eos_id=1,
        bos_id=2,
        unk_id=3,
        minloglevel=2,
    )
    (FOLDER / "model" / "tokenizer.model").write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def tokens_of(tokenizer: Any, names: list[str]) -> Tensor:
    return torch.tensor([(tokenizer.encode(prompt(name)) + [1] + [0] * TOKENS)[:TOKENS] for name in names])


def train(model: Any, texts: Tensor) -> None:
    """On pictures like the tests' tinted ones."""
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(400):
        colours = torch.randint(0, 3, (32,))
        pixels = 0.25 + (torch.rand(32, 3, 16, 16) - 0.5) * 0.3 + F.one_hot(colours, 3)[:, :, None, None] / 2
        F.cross_entropy(model(input_ids=texts, pixel_values=2 * pixels - 1).logits_per_image, colours).backward()
        optimizer.step()
        optimizer.zero_grad()


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "model").mkdir(parents=True)
    tokenizer = train_tokenizer()
    shape = {"hidden_size": 12, "intermediate_size": 20, "num_hidden_layers": 2}
    text = {"num_attention_heads": 2, "vocab_size": 305, "max_position_embeddings": TOKENS}
    config = transformers.SiglipConfig(
        text_config={**shape, **text, "bos_token_id": 2, "eos_token_id": 1, "pad_token_id": 0},
        vision_config={**shape, "num_attention_heads": 3, "image_size": 16, "patch_size": 4},
        num_labels=3,
    )
    model, classifier = transformers.SiglipModel(config), transformers.SiglipForImageClassification(config)
    with torch.no_grad():
        for parameter in [*model.parameters(), *classifier.parameters()]:
            parameter.add_(torch.randn_like(parameter) * 0.15)
        model.logit_scale.fill_(1)
        model.logit_bias.fill_(-2)
    train(model, tokens_of(tokenizer, COLOURS))

    processor = transformers.SiglipImageProcessor(size={"height": 16, "width": 16})
    for name, each in {"model": model, "classifier": classifier}.items():
        each.eval().save_pretrained(FOLDER / name)
        processor.save_pretrained(FOLDER / name)
    pixels = processor(Image.open(HERE / "families" / "photo.png"), return_tensors="pt")
    tokens = tokens_of(tokenizer, NAMES)
    with torch.no_grad():
        expected = {
            "names": NAMES,
            "tokens": tokens.tolist(),
            "logits": model(input_ids=tokens, **pixels).logits_per_image[0].tolist(),
            "features": model.vision_model(**pixels).pooler_output[0].tolist(),
            "classifier": classifier(**pixels).logits[0].softmax(0).tolist(),
        }
    (FOLDER / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
