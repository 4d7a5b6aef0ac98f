"""The work of bench/whisper.lua in transformers on a GPU, and in CTranslate2 on the host.

Prints TSV: device, batch, precision, run-time, and median milliseconds. The host uses OMP_NUM_THREADS threads.
"""

import argparse
import tempfile
from collections.abc import Iterator

import torch
import transformers as hf
from train_step import Step, median_ms

TOKENS = 100
START = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
END = 50257
SMALL = {"d_model": 768, "encoder_layers": 12, "decoder_layers": 12, "encoder_attention_heads": 12,
         "decoder_attention_heads": 12, "encoder_ffn_dim": 3072, "decoder_ffn_dim": 3072}  # fmt: skip
Peers = Iterator[tuple[str, str, Step]]


def on_gpu(name: str | None, batch: int) -> Peers:
    Model = hf.WhisperForConditionalGeneration
    model = (
        (Model.from_pretrained(name) if name else Model(hf.WhisperConfig(**SMALL))).eval().to("cuda", torch.bfloat16)
    )
    features = torch.randn(batch, model.config.num_mel_bins, 3000).to("cuda", torch.bfloat16)

    def generate(**options: object) -> Step:
        config = hf.GenerationConfig(min_new_tokens=TOKENS, max_new_tokens=TOKENS,
                                     decoder_start_token_id=model.config.decoder_start_token_id,
                                     eos_token_id=model.config.eos_token_id, **options)  # fmt: skip
        return lambda: hf.GenerationMixin.generate(model, features, generation_config=config)

    # transformers compiles a step whose cache is static, and captures it.
    yield "bf16", "torch-compile-graph", generate(cache_implementation="static")


def on_host(name: str | None, batch: int) -> Peers:
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(name or "openai/whisper-tiny").convert(folder, force=True)
        for kind, precision in (("float32", "fp32"), ("int8", "int8")):
            model = ctranslate2.models.Whisper(folder, compute_type=kind, intra_threads=torch.get_num_threads())
            features = torch.randn(batch, model.n_mels, 3000).numpy()

            def run(model: ctranslate2.models.Whisper = model, features: object = features) -> None:
                found = model.generate(ctranslate2.StorageView.from_array(features), [START] * batch, beam_size=1,
                                       max_length=2 * TOKENS, suppress_tokens=[END])  # fmt: skip
                assert len(found[0].sequences_ids[0]) == TOKENS

            yield precision, "ctranslate2", run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        help="by default whisper-tiny, and on a GPU whisper-small's shapes",
    )
    parser.add_argument("--device", choices=["host", "cuda"], default="host")
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    args = parser.parse_args()

    hf.logging.set_verbosity_error()
    torch.set_grad_enabled(False)
    peers, wait = (on_gpu, torch.cuda.synchronize) if args.device == "cuda" else (on_host, lambda: None)
    for batch in args.batch:
        for precision, peer, step in peers(args.model, batch):
            print(
                args.device,
                batch,
                precision,
                peer,
                f"{median_ms(step, wait):.1f}",
                sep="\t",
                flush=True,
            )


if __name__ == "__main__":
    main()
