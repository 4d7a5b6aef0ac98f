"""Time wav2vec2 from 15 s of samples an utterance to scores. Prints TSV: device, batch, precision, run-time, median ms.

    python3 wav2vec2.py facebook/wav2vec2-base-960h
    python3 wav2vec2.py --device cuda --batch 1 16

Without a model the weights are random, in the shapes of wav2vec2-base. The GPU runs PyTorch in bf16, as it is and
compiled into a graph. The host runs PyTorch and ONNX Runtime in float32. It needs transformers, and on the host onnx
and onnxruntime.
"""

import argparse
import tempfile
from collections.abc import Iterator

import torch
import transformers
from train_step import Step, captured, median_ms


def peers(model: torch.nn.Module, samples: torch.Tensor) -> Iterator[tuple[str, Step]]:
    yield "torch", lambda: model(samples)
    if samples.is_cuda:
        compiled = torch.compile(model, dynamic=False)
        yield "torch-compile-graph", captured(lambda: compiled(samples))
        return
    import onnxruntime

    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        torch.onnx.export(model, (samples,), file.name, input_names=["samples"], dynamo=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(file.name, options)
    yield "onnxruntime", lambda: session.run(None, {"samples": samples.numpy()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", nargs="?", help="a name or a folder")
    parser.add_argument("--device", choices=["host", "cuda"], default="host")
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    args = parser.parse_args()

    torch.set_grad_enabled(False)
    is_gpu = args.device == "cuda"
    place = ("cuda", torch.bfloat16) if is_gpu else ("cpu", torch.float32)
    Model = transformers.Wav2Vec2ForCTC
    model = Model.from_pretrained(args.model) if args.model else Model(transformers.Wav2Vec2Config())
    model = model.eval().to(*place)
    for batch in args.batch:
        for peer, step in peers(model, torch.randn(batch, 15 * 16000).to(*place)):
            milliseconds = median_ms(step, torch.cuda.synchronize if is_gpu else lambda: None)
            print(args.device, batch, "bf16" if is_gpu else "fp32", peer, f"{milliseconds:.2f}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
