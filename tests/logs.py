"""Small logs in other agents' formats."""

import json

REACT = """
########################################
BEGIN TRIAL 1
Trial summary: Correct: 1, Incorrect: 1, Halted: 1
------------- BEGIN CORRECT AGENTS -------------

Question: What colour is rust?
Thought 1: Look it up.
Action 1: Search[rust [colour]]
Observation 1: Rust is red.
==== Uses ====
Paint.
Thought 2: So red.
Action 2: Finish[red]
Observation 2: Answer is CORRECT
Correct answer: GOLD-1

Question: How many legs has an ant?
Thought 1: Hm.
Action 1: I give up
Observation 1: Invalid action.
Action 2: Finish[7]
Observation 2: Answer is INCORRECT
Correct answer: GOLD-2
------------- BEGIN HALTED AGENTS --------------
Question: Who built it?
Action 1: Lookup[builder]
Observation 1: No Results

########################################
BEGIN TRIAL 2
Question: What is 2+2?
Thought: Use the tool.
Action: Calculator
Action Input: 2+2
Observation: 4
Thought: I know.
Final Answer: 4
"""


def user(content):
    return {"role": "user", "content": content}


def says(content):
    return {"role": "assistant", "content": content}


def asks(*calls, content=None):
    made = [
        {"id": key, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for key, name, given in calls
    ]
    return says(content) | {"tool_calls": made}


def result(key, content):
    return {"role": "tool", "tool_call_id": key, "content": content}


def chat(query="Is it?", answer="yes", **beside):
    messages = [user(query), asks(("a", "look", {"at": "it"})), result("a", "So."), says(answer)]
    return {"messages": messages, **beside}
