"""The environment of the `svamp` recipe, its list of calculations, and its demonstrations."""

import json
import random
from fractions import Fraction

import pytest

from plangrad.config.loader import load_config
from plangrad.config.sources import Selection
from plangrad.data import read_demonstrations, read_tasks
from plangrad.data.equations import MOST_NUMBERS, calculation_of, calculations, numbers_in
from plangrad.pipelines.commands.cli import main
from plangrad.rollout.environments.word_problem import WordProblem
from plangrad.rollout.tools import ToolError
from plangrad.rollout.tools.calculator import Calculator

BODY = "Ann had number0 figs and did n't eat number1 ."
HEADER = "Question,Numbers,Equation,Answer,Body\n"


def mawps(had, left, equation="- number0 number1", answer=None):
    answer = had - left if answer is None else answer
    return f"{BODY} How many did she eat ?,{had}.0 {left}.0,{equation},{answer}.0,{BODY}\n"


def started(**row):
    problem = WordProblem()
    problem.reset(**row)
    return problem


@pytest.mark.parametrize("seed", range(5))
def test_each_calculation_has_the_result_that_the_calculator_gives(seed):
    draw = random.Random(seed)
    numbers = tuple(draw.choice(["0", "1", "2.5", str(draw.randrange(99))]) for _ in range(4))
    for text, result in calculations(numbers).items():
        assert result >= 0
        assert float(Calculator()(text)) == pytest.approx(float(result))


def test_every_formula_is_listed_once():
    assert list(calculations(("2", "3"))) == ["2+3", "2*3", "2/3", "3-2", "3/2"]
    numbers = ("997", "31", "7")
    results = list(calculations(numbers).values())
    assert len(set(results)) == len(results)
    draw = random.Random(0)
    for _ in range(300):
        (a, b, c), (one, two) = draw.sample(numbers, 3), draw.choices("+-*/", k=2)
        text = draw.choice([f"({a}{one}{b}){two}{c}", f"{a}{one}({b}{two}{c})"])
        wanted = float(Calculator()(text))
        assert wanted < 0 or pytest.approx(wanted) in map(float, results)


def test_numbers_are_read_as_people_write_them():
    assert numbers_in("$1,250.50 for 3,4 or 12.") == ("1250.50", "3", "4", "12")
    assert calculations(("0.1", "0.2"))["0.1+0.2"] == Fraction("0.3")


@pytest.mark.parametrize(
    ("equation", "text"),
    [
        ("+ 2 10", "10+2"),
        ("* 4 - 10 2", "(10-2)*4"),
        ("- 10 + 2 4", "10-2-4"),
        ("* 10 100", None),
        ("/ 10 0", None),
        ("+ 10", None),
        ("( 10 - 2 )", None),
    ],
)
def test_an_equation_becomes_a_listed_calculation(equation, text):
    assert calculation_of(equation, ("10", "2", "4")) == text


def test_one_calculation_ends_the_episode_and_is_graded():
    row = {"Body": "Ann had 9 figs.", "Question": "She ate 4. How many are left?", "Answer": 5.0}
    right, wrong, broken = (started(**row) for _ in range(3))
    assert ("calculator", "9-4") in right.valid_actions and not (right.done or right.success)
    assert (right.calculator("9-4"), wrong.calculator("9+4")) == ("5", "13")
    with pytest.raises(ToolError):
        broken.calculator("9/0")
    assert [(p.done, p.success) for p in (right, wrong, broken)] == [
        (True, True),
        (True, False),
        (True, False),
    ]


def test_the_list_follows_from_the_problem_alone():
    listed = started(query="From 9 take 4.").valid_actions
    annotated = started(Question="From 9 take 4.", Body="From 9", Answer=36, Equation="* 9 4")
    assert annotated.valid_actions == listed
    assert started(query="From 9 take 4.").success is None


@pytest.mark.parametrize("count", [0, 1, MOST_NUMBERS + 1])
def test_with_too_few_numbers_or_too_many_any_expression_is_valid(count):
    assert started(query="Add " + "7 " * count).valid_actions == [("calculator", "")]


def test_demonstrations_come_from_the_equations_that_give_the_answer(tmp_path):
    path = tmp_path / "train.csv"
    rows = [mawps(9, 4), mawps(9, 4).lower(), mawps(8, 1, answer=3), mawps(7, 2, "* number0 12")]
    path.write_text(HEADER + "".join(rows))
    (plain,) = read_demonstrations(path)
    assert plain.query.casefold() == "ann had 9 figs and didn't eat 4. how many did she eat?"
    assert [(a.tool, a.input) for a in plain.actions] == [("calculator", "9-4"), ("answer", "5")]
    (played,) = read_demonstrations(Selection(path=path), for_environment=True)
    assert played.actions == plain.actions[:1]
    assert played.info in [task.info for task in read_tasks(path, for_environment=True)]


def test_the_recipe_runs_on_the_published_layouts(tmp_path, tiny_model):
    rows = (mawps(had, had % 7 + 1) for had in range(10, 110))
    (tmp_path / "mawps-asdiv-a_train.csv").write_text(HEADER + "".join(rows))
    test = {"ID": "t", "Body": "Bo had 5 hats", "Question": "He lost 2. How many?", "Answer": 3.0}
    (tmp_path / "SVAMP.json").write_text(json.dumps([test]))
    settings = [f"tasks.folder={tmp_path}", f"model.name={tiny_model('llama').name}"]
    assert load_config("svamp", settings).warmstart.limit == 32
    small = ["rounds=1", "collect.tasks=2", "agent.max_new_tokens=48", "track.wandb=false"]
    assert main(["run", "svamp", *settings, *small, f"out={tmp_path / 'run'}"]) == 0
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    for name in ("base", "warmstart", "final"):
        assert (summary[name]["heldout"]["total"], summary[name]["heldout"]["errors"]) == (1, 0)
