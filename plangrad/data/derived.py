"""Demonstrations worked out from the annotations that published data sets come with."""

import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import islice

from plangrad.config.sources import Selection
from plangrad.data import layouts
from plangrad.data.equations import calculation_of, calculations, numbers_in
from plangrad.data.parts import plain_query, take_part
from plangrad.data.row import Row
from plangrad.data.search import Corpus, stop_words
from plangrad.data.tasks import ANSWERS, tasks_with_rows
from plangrad.errors import UserError
from plangrad.records import ANSWER, Action, Demonstration, Task
from plangrad.reward.grading.gold import has_worked_solution

MAX_DEMONSTRATIONS = 256
MAX_CALLS = 4
PAGE_CHARS = 700
"""How much of a page the planner is taken to see."""
EQUATION = ("equation",)

_CALCULATION = re.compile(r"<<([^<>=]+)=([^<>=]+)>>")
_NUMBER = re.compile(r"\d*\.?\d+")


def is_annotated(record: Row, *, for_environment: bool) -> bool:
    """Of the annotations, only an equation can suit an environment: `WordProblem`."""
    if layouts.is_mawps(record) and record.has(EQUATION):
        return True
    is_worked = has_worked_solution(record.value(ANSWERS))
    return not for_environment and (is_worked or bool(layouts.documents(record)))


def derive(
    source: Selection, records: Sequence[Row], *, for_environment: bool = False
) -> list[Demonstration]:
    """Only where the calls lead to the gold: any other would teach answering from thin air."""
    read = tasks_with_rows(source, records, for_environment=for_environment)
    tasks = [item for item in take_part(source, read) if item[0].answers]
    if layouts.is_mawps(records[0]):
        # Many of its problems come twice, once in lower case.
        distinct = {plain_query(task.query): (task, row) for task, row in tasks}.values()
        solutions = ((task, _solve(task, row.text(EQUATION))) for task, row in distinct)
    elif layouts.documents(records[0]):
        pages = dict.fromkeys(page for record in records for page in layouts.documents(record))
        corpus = Corpus(list(pages))
        solutions = ((task, _look_up(task, corpus)) for task, _ in tasks)
    else:
        solutions = ((task, _calculate(task, row.text(ANSWERS))) for task, row in tasks)
    found = (
        Demonstration(query=task.query, actions=tuple(steps[:-1]), info=task.info)
        if for_environment  # There the calculation ends the episode.
        else Demonstration(query=task.query, actions=tuple(steps))
        for task, steps in solutions
        if steps
    )
    if demonstrations := list(islice(found, MAX_DEMONSTRATIONS)):
        return demonstrations
    raise UserError(f"{source}: no `actions` column, and no task's annotations lead to its answer")


def _calculate(task: Task, solution: str) -> list[Action]:
    """A call for each annotation such as `<<48/2=24>>`, less those that only restate a number."""
    found = _CALCULATION.findall(solution)
    sums = dict(pair for pair in found if not _NUMBER.fullmatch(pair[0].strip("+ ")))
    gold = task.answers[0].replace(",", "")
    if not 0 < len(sums) <= MAX_CALLS or [*sums.values()][-1].removesuffix(".00") != gold:
        return []
    calls = [Action(tool="calculator", input=expression) for expression in sums]
    return [*calls, Action(tool=ANSWER, input=gold)]


def _solve(task: Task, equation: str) -> list[Action]:
    """One call, for an equation of one or two operations on the problem's own numbers."""
    numbers, gold = numbers_in(task.query), task.answers[0].removesuffix(".0")
    text = calculation_of(equation, numbers)
    if not (text and _NUMBER.fullmatch(gold)) or calculations(numbers)[text] != Fraction(gold):
        return []
    return [Action(tool="calculator", input=text), Action(tool=ANSWER, input=gold)]


def _look_up(task: Task, corpus: Corpus) -> list[Action]:
    """Search the question's keywords. For several hops, then read each page as it is named."""
    actions = [Action(tool="search", input=_keywords(task.query))]
    shown = " ".join(f"[{hit.title}] {hit.text}" for hit in corpus.search(actions[0].input, 1))
    unread = list(task.evidence) if len(task.evidence) > 1 else []
    while unread:
        known = f"{task.query} {shown}"
        title = next((t for t in unread if _mentions(known, t.partition(" (")[0])), None)
        if title is None or title not in corpus.pages or len(actions) == MAX_CALLS:
            return []
        unread.remove(title)
        actions.append(Action(tool="scrape", input=title))
        shown += f" {corpus.pages[title].text[:PAGE_CHARS]}"
    compared = len(actions) > 1 and task.answers[0] in ("yes", "no")
    gold = next((gold for gold in task.answers if compared or _mentions(shown, gold)), None)
    return [*actions, Action(tool=ANSWER, input=gold)] if gold and actions[0].input else []


def _keywords(question: str) -> str:
    words = re.findall(r"\w+(?:[-.,'’]\w+)*", question)
    return " ".join(word for word in words if word.lower() not in stop_words())


def _mentions(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text))
