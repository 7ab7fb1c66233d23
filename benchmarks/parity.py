"""Compare a published model in nmtkit with the same model in transformers.

    python benchmarks/parity.py google-t5/t5-small newstest2013.en --prefix "translate English to German: "

nmtkit translates greedily, in the C engine and in torch. transformers then scores each output. If its
likeliest token is nmtkit's at every step, its own greedy search would give the same output. BART often
repeats its start token, which nmtkit never writes, so that token is left out of the comparison.
"""

import argparse
import itertools
import os
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from nmtkit import Translator
from nmtkit.formats.lines import read_lines
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request

BATCH = 16


def greedy(name, langs, lines, native):
    """For each line, all the pieces that the decoder reads and writes, and the hypothesis."""
    os.environ["NMTKIT_NATIVE"] = native
    translator = Translator.load(name, langs=langs)
    decoder = translator.model.decoder(translator.options)
    template = decoder.template
    options = DecodeOptions(beam=1)
    requests = [
        Request(ids, template, decoder.rules(len(ids) + 50), options)
        for ids in decoder.source_subwords.encode(lines)
    ]
    pieces = decoder.target_subwords.pieces
    return [
        (tuple(pieces[index] for index in (*template.target_prefix[1:], *best.tokens, template.end)), best)
        for (best,) in decoder.decode(requests)
    ]


@torch.no_grad()
def score(name, pairs):
    """By source and output: for each token, its log-probability and whether it is the likeliest."""
    model = AutoModelForSeq2SeqLM.from_pretrained(name).eval()
    tokenizer = AutoTokenizer.from_pretrained(name)
    start_token = torch.tensor([tokenizer.bos_token_id] if tokenizer.bos_token else [], dtype=torch.long)
    pairs = sorted(set(pairs), key=lambda pair: len(pair[1]))
    results = {}
    for start in range(0, len(pairs), BATCH):
        batch = pairs[start : start + BATCH]
        inputs = tokenizer([source for source, _ in batch], return_tensors="pt", padding=True)
        outputs = [torch.tensor(tokenizer.convert_tokens_to_ids(list(output))) for _, output in batch]
        labels = torch.nn.utils.rnn.pad_sequence(outputs, batch_first=True, padding_value=-100)
        for pair, output, logits in zip(batch, outputs, model(**inputs, labels=labels).logits, strict=True):
            log_probs = logits[: len(output)].log_softmax(1)
            likeliest = log_probs.index_fill(1, start_token, -torch.inf).argmax(1)
            results[pair] = log_probs.gather(1, output[:, None])[:, 0], likeliest == output
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("source", type=Path)
    parser.add_argument("--langs")
    parser.add_argument("--prefix", default="", help="What transformers needs before each source.")
    parser.add_argument("--lines", type=int, default=300)
    arguments = parser.parse_args()
    lines = list(itertools.islice(read_lines(arguments.source), arguments.lines))
    sources = [arguments.prefix + line for line in lines]
    ours = {
        backend: greedy(arguments.model, arguments.langs, lines, native)
        for backend, native in (("engine", "1"), ("torch", "0"))
    }
    pairs = [(source, one[0]) for found in ours.values() for source, one in zip(sources, found, strict=True)]
    theirs = score(arguments.model, pairs)
    for backend, found in ours.items():
        same = 0
        differences = []
        for source, (pieces, hypothesis) in zip(sources, found, strict=True):
            # A forced first token has no score of ours, and the end of a cut output was not chosen.
            log_probs, is_likeliest = (one[-len(hypothesis.tokens) - 1 :] for one in theirs[source, pieces])
            same += bool(is_likeliest[: -1 if hypothesis.finish_reason == "length" else None].all())
            differences.append(abs(float(log_probs.double().sum()) - hypothesis.log_prob))
        print(
            f"{arguments.model}, {backend}: {same} of {len(lines)} outputs are the same, "
            f"and a sentence's log-probability differs by at most {max(differences):.1e}"
        )


if __name__ == "__main__":
    main()
