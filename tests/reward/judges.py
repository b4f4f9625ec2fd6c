"""Judges whose model is a number or a function of the prompt, and a custom reward."""

from types import SimpleNamespace

from plangrad.config import ScoreConfig
from plangrad.reward.judge import Judge, Rater


class Scripted(Judge):
    def __init__(self, rating, cache=None):
        model = SimpleNamespace(ask=self.answer, close=lambda: None, failure="scripted")
        super().__init__(Rater(lambda: model, cache), ScoreConfig())
        self.rating, self.asked = rating, []

    def answer(self, prompts, ratings):
        self.asked += prompts
        for prompt in prompts if self.rating is not None else ():
            ratings[prompt] = self.rating(prompt) if callable(self.rating) else self.rating


def length(episode):
    return len(episode.answer)
