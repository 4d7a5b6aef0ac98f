"""Time PyTorch's CTC loss and its gradient, softmax included.

    python3 ctc.py --device cuda

Prints TSV: frames, utterances, labels, classes, and median milliseconds for PyTorch's own kernel and, on the GPU, for
cuDNN's.
"""

import argparse

import torch
from torch.nn.functional import ctc_loss
from train_step import median_ms

SHAPES = [(400, 32, 60, 32), (400, 32, 60, 5000), (1600, 32, 250, 32)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    device = parser.parse_args().device
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None

    for frames, count, length, classes in SHAPES:
        scores = torch.randn(frames, count, classes, device=device, requires_grad=True)
        labels = torch.randint(1, classes, (count, length))

        def step(targets, scores=scores, lengths=([frames] * count, [length] * count)):
            torch.autograd.grad(ctc_loss(scores.log_softmax(2), targets, *lengths, reduction="sum"), scores)

        # Labels as one row of int32 on the host choose cuDNN.
        forms = [labels.to(device)] + ([labels.flatten().int()] if device == "cuda" else [])
        times = [median_ms(lambda targets=targets, step=step: step(targets), wait) for targets in forms]
        print(frames, count, length, classes, *(f"{ms:.3f}" for ms in times), sep="\t", flush=True)


if __name__ == "__main__":
    main()
