import threading
from contextlib import closing
from dataclasses import replace

import pytest

from plangrad.config.loader import load_config
from plangrad.errors import UserError
from plangrad.lm.chat import Chat, Message
from plangrad.records import PLANNER, USER, Action, Demonstration, Episode, Step, Task
from plangrad.reward.heuristics import find_fault
from plangrad.rollout.agent import play
from plangrad.rollout.prompts.memory import FORCE_ANSWER
from plangrad.rollout.tools.arguments import from_text_tool
from tests import tiny
from tests.agents import QUERY, Search, act, converse, trace, world
from tests.servers import completion, serve, status

FOUR = act("answer", "4")
SUM, LOOK_UP = act("calculator", "2+2"), act("search", "two")
TWO_STEPS = act("plan", "Objective: add\n1. search: what two is\n2. calculator: add them")
CHAT = Chat(tiny.tokenizer())


def last(messages):
    return messages[-1]["content"]


def test_a_router_makes_one_call_and_then_has_to_answer():
    episode, prompts = converse(SUM, FOUR, pattern="router")
    assert last(prompts[1]) == f"4\n{FORCE_ANSWER}"
    assert (episode.answer, episode.ending) == ("4", "answered")
    episode, _ = converse(SUM, LOOK_UP, pattern="router")
    assert (episode.steps[1].calls, episode.answer, episode.ending) == ((), "", "forced")


def test_each_step_of_a_plan_ends_at_its_checkpoint_and_hands_its_result_on():
    episode, prompts = converse(TWO_STEPS, LOOK_UP, SUM, FOUR, pattern="plan_execute")
    assert [step.loop.number for step in episode.steps] == [1, 2, 3, 4]
    assert last(prompts[2]) == (
        f"{QUERY}\nKnown so far:\n- search(two): Found two.\n"
        "Objective: add\nStep 2: calculator: add them"
    )
    assert last(prompts[3]).endswith("- calculator(2+2): 4")
    assert [find_fault(episode.steps[:n], step) for n, step in enumerate(episode.steps)] == [
        None
    ] * 4
    assert (episode.answer, episode.usage.model_calls) == ("4", 4)


@pytest.mark.parametrize(("replans", "plans"), [(0, 1), (2, 3)])
def test_a_failed_step_brings_a_new_plan_up_to_the_cap(replans, plans):
    failure = [TWO_STEPS, SUM, act("escalate")]
    episode, prompts = converse(
        *failure * plans, FOUR, pattern="plan_execute", replans=replans, step_turns=1
    )
    assert trace(episode).count("planner plan plan") == plans
    assert FORCE_ANSWER in last(prompts[2])
    assert "This step failed: search: what two is" in last(prompts[3])
    assert episode.answer == "4"


@pytest.mark.parametrize("reply", ["Hello", SUM, act("plan", "just do it")])
def test_a_plan_that_does_not_parse_is_followed_by_the_very_prompts_of_react(reply):
    episode, prompts = converse(reply, SUM, FOUR, pattern="plan_execute")
    assert prompts[1:] == converse(SUM, FOUR)[1]
    assert (episode.steps[0].action, episode.answer) == (None, "4")
    assert episode.steps[0].parse_error


def test_long_results_are_summarised():
    wordy = act("search", "Cats purr. " * 30 + "It is 2+2 that makes four. Dogs bark")
    settings = {"pattern": "plan_execute", "notes_chars": 100}
    _, prompts = converse(TWO_STEPS, wordy, SUM, FOUR, **settings)
    notes = last(prompts[2]).splitlines()[2]
    assert len(notes) <= 102
    assert "makes four" in notes
    replies = TWO_STEPS, wordy, "In brief.", SUM, FOUR, "four"
    episode, prompts = converse(*replies, frozen=["generator_model"], **settings)
    assert "Known so far:\n- In brief.\n" in last(prompts[3])
    assert (episode.steps[2].actor, episode.answer) == ("generator", "four")


@pytest.mark.parametrize(
    ("after_the_draft", "answer"),
    [
        (["APPROVE"], "5"),
        (["Nothing is wrong."], "5"),
        (["REVISE: too big", FOUR, "APPROVE"], "4"),
        (["REVISE: too big", act("answer", "5")], "5"),
        (["REVISE: a", act("answer", "6"), "**Revise:** b", act("answer", "7")], "7"),
        (["REVISE: a", *["mumble"] * 4], "5"),
    ],
)
def test_reflection_stops_on_approval_on_no_change_or_at_the_cap(after_the_draft, answer):
    replies = [SUM, act("answer", "5"), *after_the_draft]
    episode, prompts = converse(*replies, pattern="reflect", frozen=["critic_model"])
    assert (episode.answer, len(prompts)) == (answer, len(replies))
    assert "calculator(2+2): 4\nDraft answer: 5" in last(prompts[2])
    assert episode.steps[2].actor == "critic"


def test_reflection_wraps_another_pattern_and_shows_it_the_objection():
    routed = [act("analyst", "add"), act("answer", "5"), act("answer", "5")]
    episode, prompts = converse(
        *routed, "REVISE: too big", FOUR, pattern="reflect+supervisor", revisions=1
    )
    assert trace(episode)[2:] == ["planner route answer", "critic - -", "planner route answer"]
    assert last(prompts[-1]).endswith("Draft answer: 5\nIt was sent back. too big")


def test_a_cap_during_reflection_keeps_the_draft():
    episode, _ = converse(FOUR, "REVISE: no", pattern="reflect", episode_turns=2)
    assert (episode.answer, episode.ending, len(episode.steps)) == ("4", "answered", 2)


def test_specialists_have_their_own_tools_and_report_to_the_supervisor():
    research = [act("researcher", "two"), SUM, LOOK_UP, act("escalate")]
    # A supervisor that names a tool reaches the specialist who has it.
    episode, prompts = converse(
        act("chef", "x"), *research, SUM, SUM, FOUR, FOUR, pattern="supervisor"
    )
    assert "use one of: researcher, analyst" in last(prompts[1])
    assert "calculator" not in prompts[2][0]["content"]
    assert last(prompts[3]) == "Error: unknown tool; use one of: search"
    assert last(prompts[5]) == "Not finished.\nKnown so far:\n- search(two): Found two."
    assert "Found two.\nYour part: 2+2" in last(prompts[6])
    assert trace(episode)[5:] == [
        "planner route calculator",
        "planner analyst calculator",
        "planner analyst answer",
        "planner route answer",
    ]
    assert (episode.steps[5].calls[0].result.output, episode.answer) == ("4", "4")


def test_a_frozen_specialists_steps_are_not_the_planners():
    team = {"clerk": {"tools": ["calculator"], "description": "sums", "instructions": "Add."}}
    settings = {"pattern": "supervisor", "specialists": team}
    replies = act("clerk", "add"), SUM, FOUR, FOUR
    episode, prompts = converse(*replies, frozen=["specialist_model"], **settings)
    assert "\nclerk: sums\n" in prompts[0][0]["content"]
    assert prompts[1][0]["content"].startswith("Add.\ncalculator")
    steps = world(**settings).tokenised(episode, CHAT).steps
    assert [(step.actor, bool(step.sample)) for step in steps] == [
        (PLANNER, True),
        ("clerk", False),
        ("clerk", False),
        (PLANNER, True),
    ]


@pytest.mark.parametrize("team", [{"plan": {"tools": ["search"]}}, {"a": {"tools": ["web"]}}])
def test_a_specialist_needs_a_free_name_and_known_tools(team):
    with pytest.raises(UserError, match=r"agent\.specialists"):
        world(pattern="supervisor", specialists=team)


@pytest.mark.parametrize(
    ("pattern", "replies"),
    [
        ("router", [SUM, FOUR]),
        ("reflect+plan_execute", [TWO_STEPS, "?", LOOK_UP, SUM, FOUR, "No.", "?", SUM, FOUR]),
        ("supervisor", [act("analyst", "add"), *[SUM] * 5, FOUR]),
    ],
)
def test_a_teachers_prompts_are_built_again_as_it_saw_them(pattern, replies):
    episode, prompts = converse(*replies, pattern=pattern)
    steps = world(pattern=pattern).tokenised(episode, CHAT).steps
    for step, messages in zip(steps, prompts, strict=True):
        sent = CHAT.encode([Message(**message) for message in messages])
        assert step.sample.prompt_ids == sent if step.actor == PLANNER else step.sample is None


def test_what_a_user_said_in_a_log_outlasts_the_window():
    def said(text):
        return Step(actor=USER, state="", text=text, action=None)

    reply = Step(state="", text="", action=Action(tool="answer", input="Which?"))
    steps = (reply, said("The red one."), reply, said("Yes."), reply)
    episode = Episode(
        id="e", task=Task(id="t", query=QUERY), steps=steps, answer="", ending="answered"
    )
    prompt = world(memory_turns=1).tokenised(episode, CHAT).steps[-1].sample.prompt_ids
    turns = [QUERY, "The red one.", "assistant", act("answer", "Which?"), "user", "Yes."]
    assert CHAT.decode(prompt).endswith("\n".join([*turns, "assistant\n"]))


@pytest.mark.parametrize("action_format", ["line", "json", "native"])
@pytest.mark.parametrize(
    ("pattern", "decisions"),
    [
        ("reflect", "search calculator answer"),
        ("plan_execute", "plan search calculator answer"),
        ("supervisor", "researcher search escalate analyst calculator answer answer"),
    ],
)
def test_a_plain_demonstration_becomes_the_patterns_decisions(pattern, decisions, action_format):
    actions = [("search", "two"), ("calculator", "2+2"), ("answer", "4")]
    shown = Demonstration(query=QUERY, actions=[Action(tool=a, input=b) for a, b in actions])
    environment = world(pattern=pattern, action_format=action_format)
    (episode,) = environment.replay([shown])
    assert " ".join(step.action.tool for step in episode.steps) == decisions
    assert (episode.answer, episode.ending) == ("4", "answered")
    for step in episode.steps:
        assert environment.prompt.format.parse(step.text) == [step.action]
        if step.is_plan:
            assert step.action.input == f"{QUERY}\n1. search: two\n2. calculator"


def test_a_router_is_shown_only_demonstrations_of_one_call(capsys):
    call, answer = Action(tool="search", input="two"), Action(tool="answer", input="4")
    shown = [Demonstration(query=QUERY, actions=[*[call] * n, answer]) for n in (2, 1)]
    assert [episode.id for episode in world(pattern="router").replay(shown)] == ["2"]
    assert "1 demonstrations with more are left out" in capsys.readouterr().err
    with pytest.raises(UserError, match="every demonstration has more"):
        world(pattern="router").replay(shown[:1])


def test_arguments_that_do_not_fit_go_back_to_the_planner_under_a_cap():
    wrong = [act("search", f'{{"name": {n}}}') for n in range(2)]
    episode, prompts = converse(wrong[0], SUM, wrong[1], FOUR, argument_retries=1)
    assert last(prompts[1]) == 'Error: invalid arguments: give {"query": "some text"}'
    assert [step.forced for step in episode.steps] == [False, False, False, True]


@pytest.mark.parametrize(
    ("helped", "enough", "feedback"),
    [
        (completion("yes"), completion("no"), ""),
        (completion("no"), completion("no"), "\nThat did not help."),
        (completion("yes"), completion("yes"), f"\nThat is enough to answer.\n{FORCE_ANSWER}"),
        (status(503), status(503), ""),
    ],
)
def test_a_model_verifier_speaks_into_memory_and_can_stop_the_loop(helped, enough, feedback):
    with serve(lambda request: helped if b"Tool call:" in request.body else enough) as judge:
        model = judge.endpoint(retries=0, input_price=1e5)
        episode, prompts = converse(SUM, FOUR, verifier_model=model)
    assert last(prompts[1]) == f"4{feedback}"
    assert episode.usage.model_calls == 4
    assert episode.usage.dollars == (2 if helped.status == 200 else 0)


def test_a_slow_live_tool_holds_up_its_own_episode_alone():
    others_done = threading.Event()

    class Slow(Search):
        name = "slow"

        def __call__(self, text):
            return "in time" if others_done.wait(4) else "everyone waited"

    def reply(request):
        messages = request.json["messages"]
        return completion(act(last(messages), "1") if len(messages) == 2 else FOUR)

    tasks = {name: Task(id=name, query=name) for name in ("slow", "calculator")}
    tool = replace(from_text_tool(Slow()), live=True)
    with serve(reply) as server, closing(world(tool)) as environment:
        agent = environment.teacher_agent(server.endpoint(), 1)
        slow, _ = play(agent, tasks, advance=lambda _: others_done.set())
    assert slow.steps[0].calls[0].result.output == "in time"


def test_the_frozen_models_can_all_be_local(guesser):
    frozen = ("verifier_model", "specialist_model", "critic_model")
    settings = dict.fromkeys(frozen, guesser.name) | {"max_new_tokens": 8}
    episode, _ = converse(act("analyst", "add"), FOUR, pattern="reflect+supervisor", **settings)
    assert {step.actor for step in episode.steps} == {PLANNER, "analyst", "critic"}
    assert not any(step.sample for step in episode.steps)
    checked, _ = converse(SUM, FOUR, verifier_model=guesser.name)
    assert checked.usage.model_calls == 4


@pytest.mark.parametrize(
    "setting",
    ["agent.replans=2", "agent.revisions=1", "agent.notes_chars=200", "controller.temperature=2"],
)
def test_a_setting_of_a_part_that_is_not_there_is_refused(setting):
    with pytest.raises(UserError, match="cannot apply"):
        load_config(None, [setting])
    load_config(None, [setting, "agent.pattern=reflect+plan_execute", "controller.samples=2"])
