"""The names of the loop's choices, which the command line lists without importing the code behind them."""

from typing import Literal

HeadName = Literal["default", "paper"]
Metric = Literal["euclidean", "cosine"]
Strategy = Literal["default", "logit", "extremities", "tail-onset"]
Ratio = Literal["1:1", "1:2", "1:5"]
