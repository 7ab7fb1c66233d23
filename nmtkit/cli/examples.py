"""The examples that end each `--help`. The key is the command's name, and "" is `nmtkit` itself."""

_PUBLISHED = 'echo "The talks ended without a deal." | nmtkit translate --langs en-de'
_TRAIN = "nmtkit train multi30k-de-en"
_CURVES = "nmtkit plot curves runs/* --metric loss --metric bleu --out curves.pdf"
_ATTENTION = 'nmtkit plot attention "Ein Hund rennt." --model runs/multi30k-de-en'
_IMPORT = "nmtkit import marian Helsinki-NLP/opus-mt-en-de --out opus-en-de"
_IMPORT_T5 = "nmtkit import huggingface google-t5/t5-small --out t5-small"
_EXPORT = "nmtkit export ctranslate2 runs/multi30k-de-en --out exported"

EXAMPLES = {
    "": [_PUBLISHED, _TRAIN, "nmtkit translate < data/multi30k-de-en/test.de > test.out"],
    "clean": [
        "nmtkit clean crawl.tsv --langs en-de --out clean",
        "nmtkit clean corpus --langs en-de --out clean --model google-t5/t5-small",
    ],
    "prepare": [
        "nmtkit prepare multi30k-de-en",
        "nmtkit prepare --langs de-en --train corpus --valid dev --out data/mine",
        "nmtkit prepare --task lm --train text.txt --hold-out 100 --out data/text",
    ],
    "train": [
        _TRAIN,
        "nmtkit train auto data.train=my.tsv data.source=es data.target=gn",
        "nmtkit train mine.yaml train.seed=2 model.dropout=0.3 --out runs/second",
    ],
    "distill": ["nmtkit distill --teacher runs/adapt --text news.en --out runs/student"],
    "translate": [
        "nmtkit translate --model runs/multi30k-de-en < input.de > output.en",
        _PUBLISHED,
        "nmtkit translate talk.srt app.po --langs en-de --glossary terms.tsv --out de",
    ],
    "serve": [
        "nmtkit serve --model google-t5/t5-small --fast",
        "nmtkit serve --model runs/de-en --model runs/en-de --port 8080 --api-key KEY",
    ],
    "align": ["nmtkit align --langs en-fr corpus.en corpus.fr > corpus.links"],
    "generate": [
        'echo "This coffee is" | nmtkit generate --model runs/lm --top-p 0.9',
        "nmtkit generate --model runs/lm --count 5 --seed 1",
    ],
    "score": [
        "nmtkit score reference.en --metric bleu --metric chrf < output.en",
        "nmtkit score reference.en --hyp baseline.en --hyp output.en",
        "nmtkit score reference.en --model runs/multi30k-de-en --source input.de",
    ],
    "average-checkpoints": ["nmtkit average-checkpoints runs/multi30k-de-en --last 5 --out averaged"],
    "compare": ["nmtkit compare runs/*", "nmtkit compare runs/* --on test --markdown"],
    "info": ["nmtkit info", "nmtkit info runs/multi30k-de-en", "nmtkit info fine-tune > mine.yaml"],
    "plot": [_CURVES, _ATTENTION],
    "plot curves": [_CURVES, "nmtkit plot curves runs/* --metric perplexity --against time"],
    "plot attention": [_ATTENTION, 'nmtkit plot attention "Ein Hund rennt." --grid --out heads.png'],
    "import": [_IMPORT_T5],
    "import huggingface": [_IMPORT_T5, "nmtkit import huggingface ./my-bart --langs en-sv --out en-sv"],
    "import marian": [_IMPORT, "nmtkit import marian ./checkpoint --langs en-fr --out opus-en-fr"],
    "import fairseq": [
        "nmtkit import fairseq best.pt --data data-bin --bpe-codes codes --out de-en",
        "nmtkit import fairseq model.pt --sentencepiece spm.model --out imported",
    ],
    "export": [_EXPORT],
    "export ctranslate2": [_EXPORT, "nmtkit export ctranslate2 averaged --quantize int8 --out exported"],
}


def epilog(command: str) -> str:
    """A command's examples, as the last paragraph of its help."""
    examples = EXAMPLES[command]
    title = "Example:" if len(examples) == 1 else "Examples:"
    # Typer keeps the line breaks of a paragraph whose first line is \b.
    return "\n".join(["\b", title, *(f"  {example}" for example in examples)])
