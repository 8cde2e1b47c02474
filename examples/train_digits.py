"""Train the digit classifier that the demo converts, and write digits.onnx beside this file.

    make corpus && .corpus-env/bin/python examples/train_digits.py

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak, from the UCI Machine Learning Repository: 1,797 images of 8 x 8 pixels.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import Tensor, nn

EPOCHS = 40
BATCH = 64
HELD_OUT = 300


def block(channels_in: int, channels_out: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, 3, padding=1, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(),
        nn.MaxPool2d(2),
    )


def train(model: nn.Module, images: Tensor, labels: Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            F.cross_entropy(model(images[rows]), labels[rows]).backward()
            optimizer.step()
        schedule.step()
    model.eval()


def export(model: nn.Module, sample: Tensor, path: Path) -> None:
    torch.onnx.export(
        nn.Sequential(*model, nn.Softmax(1)).eval(),
        (sample,),
        path,
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
        do_constant_folding=False,  # leaves BatchNorm for kerf to fold
    )


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    labels = torch.tensor(digits.target)

    model = nn.Sequential(
        block(1, 16), block(16, 32), nn.Flatten(), nn.Dropout(0.3), nn.Linear(32 * 2 * 2, 10)
    )
    train(model, images[:-HELD_OUT], labels[:-HELD_OUT])
    correct = model(images[-HELD_OUT:]).argmax(1) == labels[-HELD_OUT:]
    print(f"{int(correct.sum())} of {HELD_OUT} held-out digits are right")
    export(model, images[:1], Path(__file__).with_name("digits.onnx"))


if __name__ == "__main__":
    main()
