"""A language model as a segment translator. Each sentence has its own request, so none is merged or lost."""

import contextlib
import functools
import itertools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from nmtkit.decoding.scheduler import Caller, Cancelled
from nmtkit.errors import InputError, option
from nmtkit.languages import (
    COMMON,
    language_code,
    parse_language,
    split_pair,
    standard_tag,
    usual_length_ratio,
)
from nmtkit.system.files import fingerprint
from nmtkit.text.checks import Finding, checks_for, run_checks
from nmtkit.text.links import Links
from nmtkit.text.segment import Span
from nmtkit.translation.llm.answers import check_answer, extract, is_thinking
from nmtkit.translation.llm.client import Answer, ServerFault, TooLong
from nmtkit.translation.llm.engine import Engine
from nmtkit.translation.llm.journal import Journal
from nmtkit.translation.llm.prompts import SPECIAL_TOKEN, Prompter, check_prompt, choose_family
from nmtkit.translation.llm.tags import with_tags, without_tags
from nmtkit.translation.options import DEFAULTS, TranslateOptions
from nmtkit.translation.protocol import Ability, Output, Query, SegmentTranslator

_UNUSABLE = (
    "fast",
    "beam",
    "beam_margin",
    "length_penalty",
    "n_best",
    "alignments",
    "mbr",
    "metric",
    "batch_tokens",
    "precision",
    "device",
)
_RETRY_TEMPERATURES = (0.3, 0.7)
_MANY_TOKENS = ("el", "he", "hi", "ko", "th")
_TOKENS_TO_SPARE = 48
_TOKENS_TO_THINK = 4096
_POLL_SECONDS = 0.2


def _check_options(options: TranslateOptions, *, is_file: bool) -> None:
    for name in _UNUSABLE if is_file else (*_UNUSABLE, "threads"):
        value = getattr(options, name)
        if value != getattr(DEFAULTS, name) and not (name in ("beam", "n_best") and value == 1):
            raise InputError(
                f"{option(name)} cannot be used with a language model, which its own engine runs."
            )
    for name in ("temperature", "top_k", "top_p"):
        if getattr(options, name) is not None and not options.sample:
            raise InputError(f"{option(name)} needs {option('sample')}.")
    if options.prompt is not None:
        check_prompt(options.prompt)


def _direction(langs: str | None) -> tuple[str, str]:
    for source, target in split_pair(langs or ""):
        if parse_language(source) and parse_language(target):
            return standard_tag(source), standard_tag(target)
    given = f", and not {langs!r:.80}" if langs else ""
    raise InputError(f"A language model needs {option('langs')} with two languages, such as en-de{given}.")


class LlmTranslator(SegmentTranslator):
    max_length = 1500  # characters

    def __init__(self, engine: Engine, options: TranslateOptions) -> None:
        """Without `options.langs`, it has to be `configured` before it translates."""
        _check_options(options, is_file=bool(engine.file))
        self.engine = engine
        self.files = [engine.file] if engine.file else []
        self._options = options
        self._caller = Caller()
        self._journal: Journal | None = None
        if options.langs:
            self.tags = _direction(options.langs)
            self.languages = language_code(self.tags[0]), language_code(self.tags[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.engine, self._options)

    def configured(self, options: TranslateOptions) -> Self:
        _direction(options.langs)
        translator = type(self)(self.engine, options)
        for name in ("formality", "context"):
            if getattr(options, name) and not translator.can(name):
                raise InputError(
                    f"{option(name)}: the prompt for {translator._name} has no place for it. "
                    f"A general model takes it, as does any with {option('prompt')} general."
                )
        return translator

    def for_caller(self, caller: Caller) -> Self:
        translator = type(self)(self.engine, self._options)
        translator._caller = caller
        return translator

    def language_pairs(self) -> list[tuple[str, str]]:
        return list(
            itertools.permutations([*sorted(COMMON, key=lambda code: (code != "en", code)), "zh-Hant"], 2)
        )

    def identity(self) -> object:
        return self.engine.identity(self._options)

    @functools.cached_property
    def _name(self) -> str:
        return self.engine.name(self._options)

    @functools.cached_property
    def _prompter(self) -> Prompter:
        options = self._options
        family = choose_family(self._name, options.prompt)
        return Prompter(family, _direction(options.langs), options.formality, options.context)

    @property
    def _tokens_per_byte(self) -> int:
        """A generous bound. Models spell a less common language in small pieces."""
        return 1 if self.languages[1] in COMMON and self.languages[1] not in _MANY_TOKENS else 4

    def can(self, ability: Ability) -> bool:
        part = {"context": "background", "formality": "style"}.get(ability)
        return ability == "tags" or (part is not None and part in self._prompter.family.parts)

    def unsafe_spans(self, text: str) -> Sequence[Span]:
        return [Span(*found.span()) for found in SPECIAL_TOKEN.finditer(text)]

    @contextlib.contextmanager
    def saving_progress(self, path: Path) -> Iterator[None]:
        self._journal = Journal(path)
        try:
            yield
        finally:
            self._journal = None

    def translate(self, queries: Sequence[Query]) -> list[list[Output]]:
        """The threads are daemons, so that Ctrl-C need not wait for the requests that are under way."""
        _ = self._prompter
        self.engine.client()
        # With the longest first, the slots run empty at nearly the same time.
        waiting = deque(sorted(range(len(queries)), key=lambda index: -len(queries[index].text)))
        found: list[list[Output]] = [[] for _ in queries]
        failures: list[BaseException] = []
        stopped = threading.Event()

        def work() -> None:
            try:
                while not stopped.is_set():
                    with self.engine.slots:
                        try:
                            index = waiting.popleft()
                        except IndexError:
                            return
                        found[index] = self._outputs(queries[index], stopped)
            except BaseException as error:
                failures.append(error)
                stopped.set()

        threads = [
            threading.Thread(target=work, daemon=True) for _ in queries[: self.engine.requests_at_once]
        ]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive() and not (failures or self._caller.cancelled):
                    thread.join(_POLL_SECONDS)
        finally:
            stopped.set()
        if self._caller.cancelled:
            raise Cancelled
        if failures:
            raise failures[0]
        return found

    def _outputs(self, query: Query, stopped: threading.Event) -> list[Output]:
        """After a failed check, it samples until an answer passes."""
        if not query.alternatives:
            return [self._output(query, 0, stopped)]
        checks = checks_for(usual_length_ratio(*self.languages))
        outputs = []
        for retry in range(1, len(_RETRY_TEMPERATURES) + 1):
            outputs.append(self._output(query, retry, stopped))
            if not (outputs[-1].warnings or run_checks(query.text, outputs[-1].text, checks)):
                break
        return outputs

    def _output(self, query: Query, retry: int, stopped: threading.Event) -> Output:
        try:
            answer = self._answer(query, retry, stopped)
        except TooLong:
            return Output(
                query.text,
                warnings=[Finding("cut off", "it does not fit in the model's context, so it is copied.")],
            )
        except ServerFault:
            self._ask(
                self._body(Query("Hello"), 0), stopped, is_saved=False
            )  # if this fails too, the job stops
            return Output(
                query.text, warnings=[Finding("untranslated", "the server fails on it, so it is copied.")]
            )
        tagged, warnings = extract(answer.text, query.text, self._prompter.languages["target"])
        text, spans = without_tags(tagged, query.text, len(query.tags))
        if answer.finish_reason in ("length", "content_filter", "abort", "error"):
            cause = "length limit" if answer.finish_reason == "length" else "server"
            warnings.append(Finding("cut off", f"the translation was cut off by the {cause}."))
        elif finding := check_answer(query.text, text, self.languages):
            warnings.append(finding)
        if None in spans:
            warnings.append(
                Finding("tags", "the model left out a tag. It was put back, perhaps in the wrong place.")
            )
        links = functools.partial(
            Links.by_elements, query.text, text, list(zip(query.tags, spans, strict=True))
        )
        return Output(text, warnings=warnings, links=links if query.tags else None)

    def _answer(self, query: Query, retry: int, stopped: threading.Event) -> Answer:
        body = self._body(query, retry)
        try:
            answer = self._ask(body, stopped)
            if answer.finish_reason == "length" and (answer.has_reasoned or is_thinking(answer.text)):
                self.engine.thinks = True
                if (longer := self._body(query, retry)) != body:
                    return self._ask(longer, stopped)
            return answer
        except TooLong:
            shortest = self._body(query, retry, is_bare=True)
            del shortest["max_tokens"]  # some engines count it against the context
            return self._ask(shortest, stopped)

    def _body(self, query: Query, retry: int, *, is_bare: bool = False) -> dict[str, Any]:
        options = self._options
        family = self._prompter.family
        # A model may translate its background too, so the last try has none.
        is_bare |= retry == len(_RETRY_TEMPERATURES)
        text = with_tags(query.text, query.tags)
        prompt = self._prompter.prompt(text, query, with_background=not is_bare)
        limit = (
            _TOKENS_TO_SPARE
            + len(text.encode()) * (1 + retry) * self._tokens_per_byte
            + _TOKENS_TO_THINK * self.engine.thinks
        )
        body: dict[str, Any] = {"model": self._name, "temperature": 0, "max_tokens": limit}
        if family.is_chat:
            system = [] if family.system is None else [{"role": "system", "content": family.system}]
            body["messages"] = [*system, {"role": "user", "content": prompt}]
        else:
            body["prompt"] = prompt
        if family.stop:
            body["stop"] = family.stop
        if retry:
            body |= {"temperature": _RETRY_TEMPERATURES[retry - 1], "seed": retry}
        elif options.sample:
            seed = (
                None if options.seed is None else int(fingerprint([options.seed, query.sample_key])[:7], 16)
            )
            sampling = {"top_k": options.top_k, "top_p": options.top_p, "seed": seed}
            body |= {name: value for name, value in sampling.items() if value is not None}
            body["temperature"] = 1 if options.temperature is None else options.temperature
        return body

    def _ask(self, body: dict[str, Any], stopped: threading.Event, *, is_saved: bool = True) -> Answer:
        journal = self._journal if is_saved else None
        key = fingerprint([self.identity(), body])[:32] if journal else ""
        answer = journal.get(key) if journal else None
        if answer is None:
            answer = self.engine.client().complete(body, stopped)
            if journal:
                journal.add(key, answer)
        return answer
