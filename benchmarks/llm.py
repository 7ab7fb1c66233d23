"""Language models through llama.cpp. docs/tasks/llms.md has the figures.

python benchmarks/llm.py tune MULTI30K tuned.gguf        fine-tune SmolLM2-135M, from English into German
python benchmarks/llm.py convert NAME model.gguf         write a SmolLM2 as it is
python benchmarks/llm.py compare MULTI30K tuned.gguf     nmtkit beside a plain client
python benchmarks/llm.py documents model.gguf FILE...    whether placeholders and tags arrive

MULTI30K is a folder with train.en.gz, train.de.gz and the same for test_2016_flickr.
"""

import gzip
import json
import logging
import random
import sys
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from llama_gguf import CHAT_TEMPLATE, load, write_gguf

PROMPT = "{target}: {text}"  # a short one leaves more of the time for learning German
MINUTES = 10
LINES = 500
BATCH = 8
LEARNING_RATE = 4e-4


def read_pairs(folder, split):
    sides = (gzip.decompress(Path(folder, f"{split}.{code}.gz").read_bytes()) for code in ("en", "de"))
    return list(zip(*(side.decode().splitlines() for side in sides), strict=True))


def message(source):
    return [{"role": "user", "content": PROMPT.format(target="German", text=source)}]


def batches(pairs, tokenizer):
    """Of similar lengths, with the prompts' tokens left out of the labels."""
    import torch

    rng = random.Random(0)
    pairs = sorted(pairs, key=lambda pair: len(pair[0]) + len(pair[1]))
    groups = [pairs[start : start + BATCH] for start in range(0, len(pairs), BATCH)]
    for group in rng.sample(groups, len(groups)):
        rows = []
        for source, target in group:
            text = tokenizer.apply_chat_template(
                message(source), chat_template=CHAT_TEMPLATE, add_generation_prompt=True, tokenize=False
            )
            prompt, answer = tokenizer([text, target + tokenizer.eos_token])["input_ids"]
            rows.append((torch.tensor(prompt + answer), torch.tensor([-100] * len(prompt) + answer)))
        ids, labels = zip(*rows, strict=True)
        yield torch.nn.utils.rnn.pad_sequence(ids, True), torch.nn.utils.rnn.pad_sequence(labels, True, -100)


def tune(folder, out):
    import torch

    model, tokenizer = load("HuggingFaceTB/SmolLM2-135M-Instruct")
    model.get_input_embeddings().requires_grad_(False)
    optimizer = torch.optim.AdamW(
        [weight for weight in model.parameters() if weight.requires_grad], fused=True
    )
    start = time.monotonic()
    for step, (ids, labels) in enumerate(batches(read_pairs(folder, "train"), tokenizer), 1):
        left = 1 - (time.monotonic() - start) / (60 * MINUTES)
        if left <= 0:
            break
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(step / 10, left)
        is_scored = labels[:, 1:] >= 0
        states = model.model(ids[:, :-1], use_cache=False).last_hidden_state[is_scored]
        loss = torch.nn.functional.cross_entropy(model.lm_head(states), labels[:, 1:][is_scored])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        if step % 20 == 0:
            print(f"{step * BATCH:,} pairs: loss {loss.item():.2f}", flush=True)
    write_gguf(model, tokenizer, out)


def convert(name, out):
    write_gguf(*load(name), out)


def compare(folder, model):
    import sacrebleu

    from nmtkit import Translator
    from nmtkit.translation.llm.llama_server import SLOTS

    sources, references = zip(*read_pairs(folder, "test_2016_flickr")[:LINES], strict=True)
    translator = Translator.load(model, langs="en-de", prompt=PROMPT)
    client = translator.model.engine.client()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(source):
        body = json.dumps({"messages": message(source), "temperature": 0, "max_tokens": 200}).encode()
        with opener.open(
            urllib.request.Request(f"{client.address}/chat/completions", body, client.headers)
        ) as reply:
            return json.load(reply)["choices"][0]["message"]["content"].strip()

    def plain():
        with ThreadPoolExecutor(2 * SLOTS) as pool:
            return list(pool.map(ask, sources))

    for name, work in (("a plain client", plain), ("nmtkit", lambda: translator.translate(sources))):
        start = time.perf_counter()
        found = work()
        rate = len(sources) / (time.perf_counter() - start)
        print(
            f"{name}: BLEU {sacrebleu.corpus_bleu(found, [references]).score:.2f}, {rate:.2f} lines a second"
        )


def documents(model, *paths):
    """Each distinct segment that has a placeholder or a tag is translated."""
    from nmtkit import Translator
    from nmtkit.formats.document import Source
    from nmtkit.formats.registry import kind_of, read_document
    from nmtkit.text.placeholders import find_protected
    from nmtkit.translation.pipeline import Pipeline

    def tags(parents):
        return [number for tag in parents for number in (tag.opening, tag.closing, *tags(tag.children))]

    def marks(segment):
        protected = find_protected(segment.text, segment.verbatim)
        return Counter([*tags(segment.tags), *(string.span.of(segment.text) for string in protected)])

    segments = {
        repr(segment[:3]): segment
        for path in map(Path, paths)
        for segment in read_document(kind_of(path.suffix), Source(path.read_bytes(), "en", "de")).segments
        if marks(segment)
    }.values()
    translator = Translator.load(model, langs="en-de", prompt=PROMPT if "tuned" in model else None)
    results = Pipeline(translator.model, translator.options).translate_segments(list(enumerate(segments)))
    counts = Counter()
    for source, result in zip(segments, results, strict=True):
        lost = [
            mark for mark in marks(source) - marks(result.segment) if str(mark) not in result.segment.text
        ]
        counts["lost" if lost else "arrived", "with a warning" if result.warnings else "with no warning"] += 1
    print(*(f"{' '.join(key)}: {count}" for key, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    {"tune": tune, "convert": convert, "compare": compare, "documents": documents}[sys.argv[1]](*sys.argv[2:])
