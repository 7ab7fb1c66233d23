"""SRT and WebVTT. A sentence that spans cues is translated whole, and then shared among the same cues."""

import html
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from nmtkit.formats.document import Document, Source
from nmtkit.formats.layout import Layout, Unit, block, block_layout
from nmtkit.formats.syntax.cues import Cue, read_cues, renumbered, single_spaced
from nmtkit.languages import without_script
from nmtkit.system.files import fingerprint
from nmtkit.system.unicode import UNSPACED
from nmtkit.text.markup import LINE_END, Paragraph, Piece, find_partners, has_words, text_pieces, trim
from nmtkit.text.offsets import Edit, apply_edits, line_finder
from nmtkit.text.segment import Context, Segment, Span
from nmtkit.text.sentences import split_sentences

_LINE_WIDTH = 42  # columns, as most subtitling guides ask
_MAX_PAUSE = 3.0  # seconds between two cues of one sentence
_MAX_CUES = 8  # that are translated together. Automatic captions have no full stops to end a sentence

_MARKUP = re.compile(r"(</?[a-zA-Z][^<>]*+>|<\d[\d:.]*+>|\{(?:\\|[a-zA-Z]:)[^{}]*+\})")
_TAG_NAME = re.compile(r"<(/?)([a-zA-Z]++)")
_NOT_NAMES = """
    ANSWER ATTENTION BREAKING CAUTION CHAPTER DANGER ERROR EXAMPLE HINT IMPORTANT NOTE NOTICE PART QUESTION
    REMEMBER RULE STEP TIP UPDATE WARNING
""".split()
_WORD_TIME = re.compile(r"<\d[\d:.]*+>")
_ABBREVIATION = re.compile(r"(?:\b[A-Z][a-z]{0,3}|\b[a-z]\.[a-z]|\bvs)\.$")
_SPEAKER = re.compile(
    rf"(?:[-–—](?![-\d])|>>+|[♪♫]+)|(?!(?:{'|'.join(_NOT_NAMES)})\b)(?:[A-Z][A-Z.' -]{{1,24}}\d?:)(?=\s|$)"
)
_SOUND = re.compile(r"\[[^][]*+\]|\([^()]*+\)")
_SENTENCE_END = re.compile(r"""[.!?…♪♫。！？؟।]["'”’»)\]]*$""")
_CUT = re.compile(rf"(?<=\S) ++(?=[^\s!?:;»])|(?<=[{UNSPACED}、。，！？])(?=[{UNSPACED}])")
_ELLIPSES = ("...", "…")


def _read_pieces(raw: str, is_vtt: bool) -> list[Piece]:
    pieces = []
    for index, part in enumerate(_MARKUP.split(raw)):
        if index % 2 == 0:
            pieces += text_pieces(part, html.unescape if is_vtt else str)
        elif tag := _TAG_NAME.match(part):
            pieces.append(Piece("closing" if tag[1] else "opening", part, name=tag[2].lower()))
        else:
            pieces.append(Piece("empty", part))
    return pieces


def _plain(pieces: Sequence[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


class _Turn:
    """The lines of a cue that one speaker says, or that describe a sound. Most cues have one turn."""

    def __init__(self, text: str, cue: Cue, lines: Sequence[Span], is_vtt: bool) -> None:
        self.cue = cue
        self.span = Span(lines[0].start, lines[-1].end)
        self.max_lines = min(3, max(len(lines), 2 if len(lines) == len(cue.lines) else 1))
        self.width = max(_LINE_WIDTH, *(_width(_MARKUP.sub("", line.of(text))) for line in lines))
        # A style that each line repeats is one style.
        raw = re.sub(r"</([biu])>[ \t]*+[\r\n]++<\1>", " ", self.span.of(text))
        self.times = _WORD_TIME.findall(raw)
        self.has_spans = bool(self.times) and "<c>" in raw
        if self.times:  # they are shared out among the translation's words
            raw = _WORD_TIME.sub("", re.sub(r"<c>([^<]*+)</c>", r"\1", raw))
        self.before = ""
        self.after = ""
        self.pieces = _read_pieces(raw, is_vtt)
        self._is_vtt = is_vtt
        self._trim()
        self.is_sound = bool(_SOUND.fullmatch(_plain(self.pieces)))
        self.has_speaker = bool(re.search(r"<v[\s.]", self.before))
        if self.pieces and (speaker := _SPEAKER.match(self.pieces[0].text)):
            self.has_speaker = True
            self.set_aside(speaker[0], "")
        if self.is_sound:
            self.set_aside(_plain(self.pieces)[0], _plain(self.pieces)[-1])
        self.is_finished = self.is_sound or bool(_SENTENCE_END.search(_plain(self.pieces)[-10:]))
        self.set_aside("", "♪")

    def _trim(self) -> None:
        before, self.pieces, after = trim(self.pieces)
        self.before += "".join(piece.raw for piece in before)
        self.after = "".join(piece.raw for piece in after) + self.after

    def set_aside(self, prefix: str, suffix: str) -> None:
        """Keep the text that the turn starts or ends with out of the translation."""
        raw = "".join(piece.raw for piece in self.pieces)
        prefix = prefix if raw.startswith(prefix) else html.escape(prefix)
        if raw.startswith(prefix) and raw[len(prefix) :].endswith(suffix):
            self.before += prefix
            self.after = suffix + self.after
            self.pieces = _read_pieces(raw.removeprefix(prefix).removesuffix(suffix), self._is_vtt)
            self._trim()


def _turns(text: str, cue: Cue, is_vtt: bool, *, by_line: bool) -> Iterator[_Turn]:
    groups: list[list[Span]] = []
    was_sound = False
    for line in cue.lines:
        plain = _plain(_read_pieces(line.of(text), is_vtt)).strip()
        is_sound = bool(_SOUND.fullmatch(plain))
        has_speaker = _SPEAKER.match(plain) or line.of(text).startswith(("<v ", "<v."))
        follows_blank = groups and len(LINE_END.findall(text, groups[-1][-1].end, line.start)) > 1
        if not groups or has_speaker or is_sound or was_sound or follows_blank or by_line:
            groups.append([])
        groups[-1].append(line)
        was_sound = is_sound
    turns = (_Turn(text, cue, lines, is_vtt) for lines in groups)
    return (turn for turn in turns if any(piece.text for piece in turn.pieces))


def _goes_on(turn: _Turn, following: _Turn, language: str) -> bool:
    """Whether a sentence goes on in the next cue. The ellipses that say so are set aside."""
    if turn.cue is following.cue or not following.cue.start - turn.cue.start >= 0:
        return False
    if following.cue.start - turn.cue.end > _MAX_PAUSE or turn.times or following.times:
        return False
    if following.has_speaker or following.is_sound or turn.is_sound:
        return False
    for ellipsis in _ELLIPSES:
        is_marked = _plain(following.pieces).startswith(ellipsis)
        if is_marked and (_plain(turn.pieces).endswith(ellipsis) or not turn.is_finished):
            turn.set_aside("", ellipsis)
            following.set_aside(ellipsis, "")
            return True
    if _ABBREVIATION.search(before := _plain(turn.pieces)[-40:]):
        joined = f"{before} {_plain(following.pieces)[:40]}"
        return all(
            span.end != len(before) for span in split_sentences(joined, Span(0, len(joined)), language, [])
        )
    return not turn.is_finished


def _cuts(text: str, shares: Sequence[str], slack: float = math.inf) -> list[int]:
    """Where to cut a text so that its parts are about as long as the `shares`, and end at pauses.

    A cut is the offset of a word. There are fewer cuts if there are too few words.
    A cut moves towards a pause by at most `slack` characters.
    """
    candidates = [found.end() for found in _CUT.finditer(text)]
    cuts = [0]

    def cost(cut: int, ideal: float) -> float:
        last = text[max(0, cut - 3) : cut].rstrip()[-1:]
        if abs(cut - ideal) > slack:
            return abs(cut - ideal)
        if last in ".!?。！？":
            return abs(cut - ideal) - 14
        return abs(cut - ideal) - (9 if last in ",;:、，" else 0)

    for index in range(min(len(shares) - 1, len(candidates))):
        ideal = cuts[-1] + (len(text) - cuts[-1]) * len(shares[index]) / max(1, len("".join(shares[index:])))
        later_cuts = len(shares) - index - 2
        choices = candidates[: max(1, len(candidates) - later_cuts)]
        cuts.append(min((cost(cut, ideal), cut) for cut in choices)[1])
        candidates = candidates[candidates.index(cuts[-1]) + 1 :]
    return cuts[1:]


def _split(pieces: Sequence[Piece], cuts: Sequence[int]) -> list[list[Piece]]:
    """Cut pieces at offsets in their text. Spaces there are dropped, and an opening goes with its word."""
    parts: list[list[Piece]] = [[]]
    offset = 0
    for piece in pieces:
        end = offset + len(piece.text)
        for cut in cuts[len(parts) - 1 :]:
            if cut < end or (cut == offset and piece.kind == "opening"):
                parts[-1].append(Piece("translation", text=piece.text[: cut - offset]))
                piece = Piece("translation", text=piece.text[cut - offset :]) if piece.text else piece
                offset = cut
                parts.append([])
        parts[-1].append(piece)
        offset = end
    for part in parts:
        for piece in reversed(part):
            piece.text = piece.text.rstrip()
            if piece.text:
                break
    return parts


def _shared(pieces: list[Piece], turns: Sequence[_Turn]) -> list[list[Piece]]:
    """A translation's part for each turn, while its words last. A style that is cut is opened again."""
    partners = find_partners(pieces)
    parts = []
    unclosed: list[Piece] = []
    for part in _split(pieces, _cuts(_plain(pieces), [_plain(turn.pieces) for turn in turns])):
        reopened = list(unclosed)
        for piece in part:
            if piece in partners and piece.kind == "opening":
                unclosed.append(piece)
            elif piece in partners:
                unclosed.pop()
        parts.append([*reopened, *part, *(partners[piece] for piece in reversed(unclosed))])
    return parts


def _escape(text: str, is_vtt: bool) -> str:
    if is_vtt:
        return html.escape(text, quote=False)
    # SRT has no escapes, so what a player would take for markup is replaced by something that looks like it.
    text = re.sub("-{1,2} ?>", "→", text)
    return re.sub(r"<(?= */? *[a-zA-Z]|$)", "‹", re.sub(r"\{(?=\\|[a-zA-Z]:)", "｛", text))


def _serialize(pieces: list[Piece], turn: _Turn, line_end: str, is_vtt: bool) -> str:
    text = _plain(pieces)
    count = min(turn.max_lines, math.ceil(_width(text) / turn.width))
    cuts = _cuts(text, ["equal"] * count, slack=(count * turn.width - _width(text)) / 2)
    lines = (
        "".join(_escape(piece.text, is_vtt) if piece.text else piece.raw for piece in line).lstrip()
        for line in _split(pieces, cuts)
    )
    return turn.before + _with_times(line_end.join(lines), turn) + turn.after


def _with_times(text: str, turn: _Turn) -> str:
    """Put the source's word times before the translation's words, spread evenly and in order."""
    if not turn.times:
        return text
    first, *words = re.findall(r"\s*+(?:<[^<>]*+>|[^\s<])++", text) or [""]
    used = -1
    for index, word in enumerate(words):
        wanted = index * len(turn.times) // len(words)
        time = turn.times[wanted] if wanted > used else ""
        used = wanted
        first += time + (f"<c>{word}</c>" if turn.has_spans and "<" not in word else word)
    return str(first)


def _merged(text: str, last: _Turn, emptied: Sequence[_Turn]) -> Iterator[Edit]:
    """With fewer words than cues, the last cue that has some stays on the screen in place of the others."""
    whole = [turn for turn in emptied if turn.span.end == turn.cue.lines[-1].end]
    if whole:
        yield Edit(last.cue.end_time, whole[-1].cue.end_time.of(text))
        yield Edit(Span(last.span.end, whole[-1].span.end), "")
    for turn in emptied[len(whole) :]:  # another speaker shares its cue
        yield Edit(
            Span(turn.span.start, next(line.start for line in turn.cue.lines if line.start > turn.span.end)),
            "",
        )


def outline(source: Source) -> Counter[object]:
    """When the cues end that a pause follows. Others may be merged with the next."""
    cues = read_cues(*single_spaced(source.decode().text))
    following = [*(cue.start for cue in cues[1:]), math.inf]
    return Counter(
        cue.end for cue, start in zip(cues, following, strict=False) if start - cue.end > _MAX_PAUSE
    )


def read(source: Source) -> Document:
    file = source.decode()
    text, is_vtt = single_spaced(file.text)
    # Automatic captions time each word, and show each line again in the next cue.
    by_line = "><c>" in text and bool(_WORD_TIME.search(text))
    language = without_script(source.source_language)
    line_end = found[0] if (found := LINE_END.search(text)) else "\n"
    groups: list[list[_Turn]] = []
    cues = read_cues(text, is_vtt)
    for cue in cues:
        for turn in _turns(text, cue, is_vtt, by_line=by_line):
            if by_line or not (
                groups and len(groups[-1]) < _MAX_CUES and _goes_on(groups[-1][-1], turn, language)
            ):
                groups.append([])
            groups[-1].append(turn)
    sentences = []
    line_of = line_finder(text)
    for turns in groups:
        pieces = list(itertools.chain(*([Piece("space", text=" "), *turn.pieces] for turn in turns)))[1:]
        if has_words(pieces):
            sentences.append((turns, Paragraph(pieces, Context(f"line {line_of(turns[0].span.start)}"))))

    def write(translations: Sequence[Segment]) -> bytes:
        edits: list[Edit] = []
        has_merged = False
        for (turns, paragraph), translation in zip(sentences, translations, strict=True):
            pieces = paragraph.translated(translation)
            if pieces is not paragraph.pieces:
                parts = _shared(pieces, turns)
                edits += [
                    Edit(turn.span, _serialize(part, turn, line_end, is_vtt))
                    for turn, part in zip(turns, parts, strict=False)
                ]
                edits += _merged(text, turns[len(parts) - 1], turns[len(parts) :])
                has_merged |= len(parts) < len(turns)
        written = apply_edits(text, edits).text if edits else file.text
        if is_vtt and edits:
            header = r"(?im)\A((?:[^\r\n]++\r?\n)+?lang(?:uage)?: *)[\w-]+"
            written = re.sub(header, lambda found: found[1] + source.target_language, written)
        return file.encode(renumbered(written) if has_merged and not is_vtt else written)

    def layout() -> Layout:
        spans = [Span(turns[0].span.start, turns[-1].span.end) for turns, _ in sentences]
        blocks = [_block(text, cue) for cue in cues]
        found = block_layout(text, blocks, spans, lambda new: file.encode(new if is_vtt else renumbered(new)))
        return found._replace(units=list(_with_whole_sentences(found.units)))

    return Document([paragraph.segment for _, paragraph in sentences], write, layout)


def _block(text: str, cue: Cue) -> Unit:
    end = cue.lines[-1].end if cue.lines else cue.timing.end
    words = Span(cue.lines[0].start if cue.lines else end, end)
    return block(text, words, Span(cue.first, end))._replace(shape=cue.timing.of(text))


def _with_whole_sentences(cues: Sequence[Unit]) -> Iterator[Unit]:
    """Cues that share a sentence share its words, so each one's translation depends on them all."""
    groups: list[list[Unit]] = []
    for cue in cues:
        if groups and set(cue.segments) & set(groups[-1][-1].segments):
            groups[-1].append(cue)
        else:
            groups.append([cue])
    for group in groups:
        whole = fingerprint([cue.text.split() for cue in group])
        yield from (cue._replace(source=f"{cue.text} {whole}") if group[1:] else cue for cue in group)
