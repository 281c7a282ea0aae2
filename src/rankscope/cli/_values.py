"""The kinds of value that options take, each read alike by every command."""

import argparse
import math

from rankscope.errors import InputError
from rankscope.ranks import RankSet

_LONGEST_WAIT = 1e6


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def rank_set(text: str) -> RankSet:
    try:
        ranks = RankSet.parse(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not ranks:
        raise argparse.ArgumentTypeError("no rank is named. Write a set like 0-3,8.")
    return ranks


def seconds(text: str) -> float:
    try:
        value = float(text.removesuffix("s"))
    except ValueError:
        value = math.nan
    if not 0 < value <= _LONGEST_WAIT:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a positive number of seconds"
        )
    return value
