"""Comparing the numbers of a pair, whichever way each language writes them."""

import re
import unicodedata

_NUMBER = re.compile(r"\d+(?:[.,'\u2019\u066c\s]\d{3}(?!\d))*")
_DIGITS = re.compile(r"\d+")
_DECIMAL_POINT = re.compile(r"(?<=\d)[.,](?=\d)")
_TWELVE_HOUR_CLOCK = re.compile(r"\d\s?(?:[ap]\.?m\b|o['\u2019]clock)", re.IGNORECASE)
# Units of 10,000 or 100,000, in which 1.5 million is written as 150 or 15.
_OTHER_UNITS = re.compile(r"\d\s?(?:[万萬亿億千만억]|lakh|crore|लाख|करोड़)")


def _numbers(text: str) -> set[str]:
    """The digits of each number. 3,000 and 3 000 both give 3, as "3 thousand" does."""
    numbers = set()
    for written in _NUMBER.findall(text):
        digits = "".join(_DIGITS.findall(written))
        if not digits.isascii():
            digits = "".join(str(unicodedata.digit(digit)) for digit in digits)
        zeros = len(digits) - len(digits.rstrip("0"))
        numbers.add(digits[: len(digits) - zeros // 3 * 3].lstrip("0"))
    return numbers - {""}


def _significant_digits(text: str) -> set[str]:
    return {number.rstrip("0") for number in _numbers(_DECIMAL_POINT.sub("", text))}


def _on_twelve_hour_clock(numbers: set[str]) -> set[str]:
    return {str(int(number) % 12) if len(number) <= 2 and int(number) <= 24 else number for number in numbers}


def count_numbers(source: str, target: str) -> tuple[int, int, int]:
    """How many numbers only the source has, how many only the target has, and how many both have."""
    left = _numbers(source)
    right = _numbers(target)
    if left != right:
        both = f"{source}\n{target}"
        if _OTHER_UNITS.search(both):
            left = _significant_digits(source)
            right = _significant_digits(target)
        if _TWELVE_HOUR_CLOCK.search(both):
            left = _on_twelve_hour_clock(left)
            right = _on_twelve_hour_clock(right)
    return len(left - right), len(right - left), len(left & right)
